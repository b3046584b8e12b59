"""Models of the built-in functions and of the few standard ones that shape a loop."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable

from gradfix._interp import (
    classes,
    conditions,
    containers,
    loops,
    names,
    operators,
    resuming,
    syntax,
)
from gradfix._interp.container_methods import extend, update_table
from gradfix._interp.functions import receiver_of
from gradfix._interp.guards import FALSE, TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Bound,
    Choice,
    Class,
    Const,
    Count,
    Function,
    Instance,
    Kind,
    Module,
    Range,
    Seq,
    Stream,
    Super,
    Table,
    Term,
    Value,
    Zipped,
    bindings_of,
    dotted_name,
    options_of,
)
from gradfix._source.project import Location

Model = Callable[[Machine, Call], Value | None]
_MODELS: dict[str, tuple[int, Model]] = {}
_PYTHON_TYPES = {
    "builtins.list": "list", "builtins.tuple": "tuple", "builtins.dict": "dict",
    "builtins.int": "int", "builtins.float": "float", "builtins.str": "str",
    "builtins.bool": "bool",
}  # fmt: skip


def call(m: Machine, callee: Term, given: Call) -> Value | None:
    needed, model = _model_of(callee.name)
    return model(m, given) if model and len(given.args) >= needed else None


@functools.cache
def _model_of(name: str) -> tuple[int, Model | None]:
    is_bar = name.startswith("tqdm.") or name.endswith((".tqdm", ".progress.track"))
    if is_bar and not name.endswith("write"):
        name = "builtins.range" if name.endswith("trange") else "tqdm"
    return _MODELS.get(name, (0, None))


def _models(needed: int, *dotted: str) -> Callable[[Model], Model]:
    """Register a model for these functions, called with at least `needed` positional arguments."""

    def register(model: Model) -> Model:
        for name in dotted:
            _MODELS[name if "." in name or name == "tqdm" else f"builtins.{name}"] = needed, model
        return model

    return register


@_models(1, "range", "xrange")
def _range(_: Machine, call: Call) -> Value:
    bounds = call.args if len(call.args) > 1 else [Const(0), call.args[0]]
    return Range(bounds[0], bounds[1], bounds[2] if len(bounds) > 2 else Const(1))


@_models(0, "itertools.count")
def _count(m: Machine, call: Call) -> Value:
    return Range(call.argument(0, "start") or Const(0), m.unknown(call.node), Const(1))


@_models(1, "enumerate")
def _enumerate(_: Machine, call: Call) -> Value:
    return Zipped(call.args[:1], call.argument(1, "start") or Const(0))


@_models(1, "zip")
def _zip(_: Machine, call: Call) -> Value | None:
    return (
        None if call.is_open and any(isinstance(a, Term) for a in call.args) else Zipped(call.args)
    )


@_models(1, "iter", "tqdm", "itertools.islice", "itertools.cycle")
def _same_items(_: Machine, call: Call) -> Value | None:
    return call.args[0] if len(call.args) < 3 else None


@_models(1, "next")
def _next(m: Machine, call: Call) -> Value:
    source = call.args[0]
    if isinstance(source, Stream) and (item := resuming.resume(m, source, call, NONE)):
        return item
    if isinstance(source, Stream):  # its items may share a graph, so it must not run anew
        source.items = source.items or m.collect(source, call.node)
        return containers.pick(m, call.node, [source.items])
    if isinstance(source, (Range, Zipped, Seq, Table)):
        return containers.pick(m, call.node, [m.collect(source, call.node)])
    if isinstance(source, Instance) and classes.class_member(m, source.cls, "__next__"):
        return m.call_method(source, "__next__", call.with_args())
    return m.emit(Kind.ELEMENT, call.node, "next", getattr(source, "shadow", source))


@_models(1, "len")
def _len(m: Machine, call: Call) -> Value:
    return containers.length(m, call.args[0], call.node)


@_models(0, "set", "frozenset")
def _set(m: Machine, call: Call) -> Value:
    items = _list(m, call) or NONE
    if isinstance(items, Seq):
        containers.reorder(m, items)
    return items


@_models(0, "list", "collections.deque")
def _list(m: Machine, call: Call) -> Value:
    items = Seq("list", [], m.time)
    if call.args:
        items_or_term = m.collect(call.args[0], call.node)
        if "maxlen" not in call.kwargs:
            return items_or_term
    if "maxlen" in call.kwargs:
        return m.unknown(call.node, *call.args)  # old entries drop out, at times unknown
    return items


@_models(0, "tuple")
def _tuple(m: Machine, call: Call) -> Value:
    items = _list(m, call)
    if isinstance(items, Seq):
        items.kind = "tuple"
    return items or NONE


@_models(1, "reversed")
def _reversed(m: Machine, call: Call) -> Value:
    items = m.collect(call.args[0], call.node)
    if isinstance(items, Seq):
        items.entries.reverse()
    return items


@_models(0, "itertools.chain")
def _chain(m: Machine, call: Call) -> Value:
    items = Seq("list", [], m.time)
    for part in call.args:
        extend(m, items, part, call)
    return items


@_models(1, "itertools.chain.from_iterable")
def _chain_all(m: Machine, call: Call) -> Value:
    items = Seq("list", [], m.time)
    loops.iterate(m, call.args[0], call.node, lambda part: extend(m, items, part, call))
    return items


@_models(0, "dict", "collections.OrderedDict")
def _dict(m: Machine, call: Call) -> Value:
    table = Table(m.time)
    update_table(m, table, call)
    return table


@_models(0, "collections.defaultdict")
def _defaultdict(m: Machine, call: Call) -> Value:
    return Table(m.time, factory=call.argument(0))


@_models(0, "types.SimpleNamespace", "argparse.Namespace")
def _namespace(m: Machine, call: Call) -> Value | None:
    if call.is_open:
        return None
    instance = classes.new_instance(m, classes.outside_class("types.SimpleNamespace"), call.node)
    for name, value in call.kwargs.items():
        setting = Const(value.value, is_setting=True) if isinstance(value, Const) else value
        classes.set_attribute(m, instance, name, setting, call.node)
    return instance


@_models(2, "collections.namedtuple")
def _namedtuple(m: Machine, call: Call) -> Value | None:
    fields = call.args[1]
    cls = classes.outside_class("collections.namedtuple")
    if isinstance(fields, Const) and isinstance(fields.value, str):
        cls.record_fields = fields.value.replace(",", " ").split()
    elif isinstance(fields, Seq):
        cls.record_fields = [str(getattr(name, "value", "")) for _, name in fields.entries]
    return cls if cls.record_fields else None


@_models(1, "sum")
def _sum(m: Machine, call: Call) -> Value | None:
    items = m.collect(call.args[0], call.node)
    start = call.argument(1, "start") or Const(0)
    if not isinstance(items, Seq):
        return m.emit(Kind.OPERATOR, call.node, "add", args=[items, start], operands=call.operands)
    if isinstance(start, Seq):
        return _chain_all(m, call.with_args(items))
    return m.emit(Kind.OPERATOR, call.node, "add", args=[items, start], operands=call.operands)


@_models(2, "map")
def _map(m: Machine, call: Call) -> Value:
    def run(consume: Callable[[Value], None]) -> None:
        def apply(row: Value) -> None:
            given = containers.unpack(m, row, len(call.args) - 1, call.node)
            consume(m.call(call.args[0], call.with_args(*given)))

        loops.iterate(m, Zipped(call.args[1:]), call.node, apply)

    return Stream(run)


@_models(2, "filter")
def _filter(m: Machine, call: Call) -> Value:
    def keep(add: Callable[[Value], None]) -> None:
        def test(value: Value) -> None:
            is_plain = isinstance(call.args[0], Const)
            verdict = value if is_plain else m.call(call.args[0], call.with_args(value))
            m.under(conditions.truth(m, verdict), lambda: add(value))

        loops.iterate(m, call.args[1], call.node, test)

    return loops.gather(m, keep)


@_models(1, "min", "max")
def _extreme(m: Machine, call: Call) -> Value | None:
    items = m.collect(call.args[0], call.node) if len(call.args) == 1 else Seq.of(*call.args)
    if not isinstance(items, Seq) or not items.entries:
        return None
    _apply_key(m, items, call)
    numbers = [value.value for _, value in items.entries if isinstance(value, Const)]
    if len(numbers) == len(items.entries) or not all(
        isinstance(v, (Term, Instance, Choice)) for _, v in items.entries
    ):
        return m.unknown(call.node, items)
    return containers.get_item(m, items, m.unknown(call.node), call.node)


@_models(1, "sorted")
def _sorted(m: Machine, call: Call) -> Value:
    items = m.collect(call.args[0], call.node)
    _apply_key(m, items, call)
    if isinstance(items, Seq):
        containers.reorder(m, items)
    return items


@_models(1, "random.shuffle", "numpy.random.shuffle")
def _shuffle(m: Machine, call: Call) -> Value | None:
    if not isinstance(call.args[0], Seq):
        return None
    containers.reorder(m, call.args[0])
    return NONE


@_models(2, "typing.cast")
def _cast(_: Machine, call: Call) -> Value:
    return call.args[1]


@_models(1, "copy.copy")
def _copy(m: Machine, call: Call) -> Value | None:
    is_container = isinstance(call.args[0], (Seq, Table))
    return m.call_method(call.args[0], "copy", call.with_args()) if is_container else None


@_models(1, "vars")
def _vars(m: Machine, call: Call) -> Value | None:
    return (
        m.attribute(call.args[0], "__dict__", call.node)
        if isinstance(call.args[0], Instance)
        else None
    )


@_models(0, "locals", "globals")
def _variables(m: Machine, call: Call) -> Value | None:
    if _is_only_indexed(m.execution.node, call.node):
        return _by_name(m, call)
    held = [cell.value for cell in m.frame.scope.cells.values()]
    m.emit(Kind.ESCAPE, call.node, args=[m.snapshot(Seq.of(*held), call.node)])
    return None


def _is_only_indexed(statement: ast.stmt, call: ast.AST) -> bool:
    return (
        any(
            isinstance(node, ast.Subscript)
            and node.value is call
            and isinstance(node.ctx, ast.Load)
            for node in syntax.walk(statement)
        )
        and syntax.last_name(getattr(call, "func", call)) == "globals"
    )


def _by_name(m: Machine, call: Call) -> Value | None:
    """`globals()[name]` reads the module as `module.__dict__[name]` does."""
    scope = m.frame.scope
    while scope.parent is not None:
        scope = scope.parent
    module = Module(Location(scope.file.path, None), scope)
    held = [cell.value for cell in scope.cells.values()]
    m.emit(Kind.ESCAPE, call.node, args=[m.snapshot(Seq.of(*held), call.node)])
    return m.attribute(module, "__dict__", call.node)


def _apply_key(m: Machine, items: Value, call: Call) -> None:
    if isinstance(key := call.kwargs.get("key"), (Function, Bound)):

        def apply(item: Value) -> None:
            m.call(key, call.with_args(item))

        loops.iterate(m, items, call.node, apply)


@_models(1, "functools.partial")
def _partial(_: Machine, call: Call) -> Value:
    return Bound(call.args[0], tuple(call.args[1:]), call.kwargs)


@_models(2, "types.MethodType")
def _method(_: Machine, call: Call) -> Value:
    return Bound(call.args[0], (call.args[1],))


@_models(0, "super")
def _super(m: Machine, call: Call) -> Value | None:
    if len(call.args) == 2 and isinstance(call.args[0], Class):
        return Super(call.args[0], call.args[1])
    function = m.frame.function
    if function is None or function.owner is None:
        return None
    receivers = (receiver_of(frame) for frame in m.frame.stack())
    return Super(function.owner, next(filter(None, receivers), function.owner))


def _text(value: Value) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


@_models(2, "getattr")
def _getattr(m: Machine, call: Call) -> Value:
    owner, default = call.args[0], call.argument(2)

    def look_up(name_value: Value) -> Value:
        name = _text(name_value)
        if name is None:
            held = containers_of(m, owner)
            term = containers.pick(m, call.node, held) if held else None
            return term or containers.get_item(
                m, getattr(owner, "shadow", owner), name_value, call.node
            )
        if default is not None and isinstance(owner, Instance) and not _has(m, owner, name, call):
            return default
        return m.attribute(owner, name, call.node)

    return m.each(call.args[1], look_up)


def containers_of(m: Machine, owner: Value) -> list[Value]:
    cells = owner.cells if isinstance(owner, Instance) else {}
    return [value for name in cells if (value := m.read(cells, name)) is not None]


@_models(3, "setattr")
def _setattr(m: Machine, call: Call) -> Value:
    owner, name, value = call.args[:3]
    if (text := _text(name)) is not None:
        classes.set_attribute(m, owner, text, value, call.node)
    else:
        m.emit(Kind.ESCAPE, call.node, args=[m.snapshot(value, call.node)])
        classes.set_attribute(m, owner, f"<{m.time}>", value, call.node)
    return NONE


def _has(m: Machine, owner: Value, name: str, call: Call) -> int:
    if isinstance(owner, Instance):
        if name in owner.cells:
            is_set = FALSE
            for binding in bindings_of(owner.cells[name]):
                is_set = m.guards.either(is_set, binding.guard)
            return is_set
        if classes.find_attribute(m, owner, name, call.node) is not None:
            return TRUE
        if all(m.library.owns(base) for base in owner.cls.outside_bases):
            return FALSE
    return conditions.unknown_condition(m, "has", m.identity(owner), name)


@_models(2, "hasattr")
def _hasattr(m: Machine, call: Call) -> Value | None:
    name = _text(call.args[1])
    if name is None:
        return None
    return m.each(call.args[0], lambda owner: m.boolean(_has(m, owner, name, call)))


@_models(2, "isinstance")
def _isinstance(m: Machine, call: Call) -> Value:
    wanted = call.args[1]
    kinds = [kind for _, kind in wanted.entries] if isinstance(wanted, Seq) else [wanted]
    holds = FALSE
    for guard, value in options_of(call.args[0]):
        for kind in kinds:
            known = _is_instance(m, value, kind)
            identity = ("isinstance", m.identity(value), m.identity(kind))
            test = conditions.unknown_condition(m, *identity) if known is None else int(known)
            holds = m.guards.either(holds, m.guards.both(guard, test))
    return m.boolean(holds)


def _is_instance(m: Machine, value: Value, kind: Value) -> bool | None:
    name = dotted_name(kind)
    if isinstance(value, Term):
        return m.library.is_instance(value, name or getattr(kind, "name", "?"))
    if isinstance(kind, Class):
        return isinstance(value, Instance) and kind in value.cls.ancestors
    if isinstance(value, Instance):
        if name in value.cls.outside_bases:
            return True
        return m.library.is_instance(value, name) if value.cls.outside_bases else False
    if name not in _PYTHON_TYPES:
        return False if m.library.owns(name) else None
    if isinstance(value, Const):
        return _PYTHON_TYPES[name] in (base.__name__ for base in type(value.value).__mro__)
    actual = (
        value.kind if isinstance(value, Seq) else {Table: "dict", Count: "int"}.get(type(value))
    )
    return actual == _PYTHON_TYPES[name]


@_models(1, "callable")
def _callable(m: Machine, call: Call) -> Value | None:
    value = call.args[0]
    return m.boolean(TRUE) if isinstance(value, (Function, Bound, Class)) else None


@_models(1, "type")
def _type(m: Machine, call: Call) -> Value | None:
    value = call.args[0]
    if isinstance(value, (Seq, Table)):
        return m.imported(f"builtins.{getattr(value, 'kind', 'dict')}", call.node)
    return value.cls if isinstance(value, Instance) else None


@_models(1, "bool")
def _bool(m: Machine, call: Call) -> Value:
    return m.boolean(conditions.truth(m, call.args[0]))


@_models(0, "int")
def _int(_: Machine, call: Call) -> Value | None:
    value = call.argument(0) or Const(0)
    return value if containers.whole_number(value) is not None else None


@_models(1, "str")
def _str(_: Machine, call: Call) -> Value | None:
    value = call.args[0]
    if isinstance(value, Count):
        return Const(str(value.witness))
    return Const(str(value.value)) if isinstance(value, Const) else None


@_models(1, "abs")
def _abs(m: Machine, call: Call) -> Value:
    return operators.operate(m, "abs", call.args[:1], call.node, call.operands)


@_models(0, "sys.exit", "exit", "quit")
def _exit(m: Machine, _: Call) -> Value:
    m.end_path()
    return NONE


@_models(1, "random.choice")
def _choice(m: Machine, call: Call) -> Value | None:
    if not isinstance(call.args[0], Seq):
        return None
    return containers.get_item(m, call.args[0], m.unknown(call.node), call.node)


@_models(1, "importlib.import_module")
def _import_module(m: Machine, call: Call) -> Value | None:
    name = _text(call.args[0])
    statement = m.execution.node
    if name is None or name.startswith(".") or not isinstance(statement, ast.stmt):
        return None
    return names.find_module(m, m.frame.file, name, 0, statement)
