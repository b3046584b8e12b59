"""Classes, their instances, and attribute look-up."""

from __future__ import annotations

import ast
from dataclasses import replace

from gradfix._interp import names, syntax
from gradfix._interp.container_methods import sequence_method, table_method, update_table
from gradfix._interp.containers import present
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Bound,
    Choice,
    Class,
    Const,
    Function,
    Instance,
    Kind,
    Module,
    Native,
    Scope,
    Seq,
    Super,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
)

Node = ast.expr | ast.stmt
_EMPTY_BASES = ("builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol")
_TABLE_BASES = ("builtins.dict", "collections.OrderedDict", "collections.defaultdict")


def outside_class(name: str) -> Class:
    cls = Class(name.rpartition(".")[2], outside_bases=(name,))
    cls.ancestors = [cls]
    return cls


def define_class(m: Machine, node: ast.ClassDef) -> Class:
    cls = Class(node.name, node)
    outer = m.frame.scope
    cls.scope = Scope(outer.file, outer, TRUE, pending=dict(syntax.definitions(node)), owner=cls)
    ancestors = [cls]
    outside: list[str] = []
    for base_node in node.bases:
        base = m.evaluate(base_node.value if isinstance(base_node, ast.Subscript) else base_node)
        if isinstance(base, Class):
            ancestors = [a for a in ancestors if a not in base.ancestors] + base.ancestors
            outside += base.outside_bases
            cls.record_fields = cls.record_fields or base.record_fields
        elif dotted_name(base) not in _EMPTY_BASES:
            outside.append(dotted_name(base) or "?")
    cls.ancestors, cls.outside_bases = ancestors, tuple(outside)
    decorators = {syntax.last_name(getattr(d, "func", d)) for d in node.decorator_list}
    if "dataclass" in decorators or "typing.NamedTuple" in outside:
        fields = [syntax.last_name(s.target) for s in node.body if isinstance(s, ast.AnnAssign)]
        cls.record_fields = list(dict.fromkeys([*(cls.record_fields or ()), *fields]))
    return cls


def class_member(m: Machine, cls: Class, name: str, after: Class | None = None) -> Value | None:
    start = cls.ancestors.index(after) + 1 if after in cls.ancestors else 0
    for ancestor in cls.ancestors[start:]:
        if ancestor.scope and (value := names.read(m, ancestor.scope, name)) is not None:
            return value
    return None


def new_instance(m: Machine, cls: Class, node: Node) -> Instance:
    instance = Instance(cls, m.emit(Kind.UNKNOWN, node, cls.name))
    if any(base in _TABLE_BASES for base in cls.outside_bases):
        instance.contents = Table(m.time)
    elif "builtins.list" in cls.outside_bases:
        instance.contents = Seq("list", [], m.time)
    m.library.construct(m, instance)
    return instance


def instantiate(m: Machine, cls: Class, call: Call) -> Value:
    if any(base.startswith("enum.") for base in cls.outside_bases):
        return m.unknown(call.node)  # one of its members
    if (stand_in := m.library.stand_in(m, cls, call)) is not None:
        return stand_in
    return made_in_full(m, cls, call)


def made_in_full(m: Machine, cls: Class, call: Call) -> Instance:
    instance = new_instance(m, cls, call.node)
    if m.guards.plausible(m.live):
        m.instances.setdefault(cls, []).append(instance)
    if cls.record_fields is None or class_member(m, cls, "__init__") is not None:
        m.call_method(instance, "__init__", call)
        return instance
    given = dict(zip(cls.record_fields, call.args, strict=False)) | call.kwargs
    for name in cls.record_fields:
        value = given.get(name) or (None if call.is_open else _field_default(m, cls, name, call))
        given[name] = value or m.unknown(call.node)
        set_attribute(m, instance, name, given[name], call.node)
    if any(base.lower().endswith("namedtuple") for base in cls.outside_bases):
        instance.contents = Seq.of(*(given[name] for name in cls.record_fields))
    if class_member(m, cls, "__post_init__") is not None:
        m.call_method(instance, "__post_init__", call.with_args())
    return instance


def _field_default(m: Machine, cls: Class, name: str, call: Call) -> Value | None:
    default = class_member(m, cls, name)
    if isinstance(default, Term) and dotted_name(default.receiver) == "dataclasses.field":
        factory = default.kwargs.get("default_factory")
        return m.call(factory, call.with_args()) if factory else default.kwargs.get("default")
    return default


def get_attribute(m: Machine, value: Value, name: str, node: Node) -> Value:
    if isinstance(value, Term):
        return _term_attribute(m, value, name, node)
    if isinstance(value, Choice):
        return m.each(without_none(m, value), lambda option: get_attribute(m, option, name, node))
    found = find_attribute(m, value, name, node)
    if found is not None:
        return found
    if isinstance(value, Instance):
        if name != "__getattr__" and class_member(m, value.cls, "__getattr__") is not None:
            return m.call_method(value, "__getattr__", Call(node, [Const(name)]))
        return _term_attribute(m, value.shadow, name, node)
    if isinstance(value, Super) and isinstance(value.receiver, Instance):
        return _term_attribute(m, value.receiver.shadow, name, node)
    return m.identify(m.emit(Kind.ATTRIBUTE, node, name, value), name, m.identity(value))


def without_none(m: Machine, value: Choice) -> Value:
    """A program that uses the value has not been given None."""
    options = [(g, v) for g, v in value.options if not (isinstance(v, Const) and v.value is None)]
    return value if len(options) == len(value.options) else Choice(options)


def _term_attribute(m: Machine, term: Term, name: str, node: Node) -> Value:
    if term.kind is Kind.IMPORT:
        return m.imported(f"{term.name}.{name}", node)
    cells = m.term_cells.get(term.origin)
    stored = m.read(cells, name) if cells and name in cells else None
    if cells and stored is not None and m.guards.implies(m.live, cells[name].guard):
        return stored
    read = m.identify(m.emit(Kind.ATTRIBUTE, node, name, term), name, term.origin)
    if cells and stored is not None:
        return m.choose([(cells[name].guard, stored), (cells[name].guard ^ 1, read)])
    return read


def find_attribute(m: Machine, value: Value, name: str, node: Node) -> Value | None:
    """The attribute, if the project or the library defines it."""
    if isinstance(value, Instance):
        own = m.read(value.cells, name, node if isinstance(node, ast.Attribute) else None)
        if own is not None:
            return own
        if name == "__dict__":
            return _fields_of(m, value)
        if name == "__class__":
            return value.cls
        return _through_class(m, value, name, node, None)
    if isinstance(value, Super):
        if isinstance(value.receiver, Instance):
            return _through_class(m, value.receiver, name, node, value.after)
        member = class_member(m, value.after, name, value.after)
        return member and _bind(m, member, value.receiver, value.after, node)
    if isinstance(value, Module):
        return names.member(m, value, name, node)
    if isinstance(value, Class):
        if name == "__name__":
            return Const(value.name)
        member = class_member(m, value, name)
        is_bound = isinstance(member, Function) and member.style == "class"
        return Bound(member, (value,)) if member and is_bound else member
    if isinstance(value, Seq) and name in value.names and (values := present(m, value)):
        return values[value.names.index(name)]
    return None


def is_only_field(instance: Instance, name: str) -> bool:
    """Whether its class has nothing to stand in where this field has not been set."""
    is_open = not all(str(key).isidentifier() for key in instance.cells)  # set by an unknown name
    is_open |= any(not base.endswith(".Module") for base in instance.cls.outside_bases)
    return (
        name in instance.cells
        and not is_open
        and not any(
            a.node and not {name, "__getattr__"}.isdisjoint(syntax.definitions(a.node))
            for a in instance.cls.ancestors
        )
    )


def _fields_of(m: Machine, instance: Instance) -> Table:
    table = Table(instance.shadow.time, is_exact=False, fields_of=instance)
    for name, cell in instance.cells.items():
        table.keys["constant", name], table.cells["constant", name] = Const(name), cell
    return table


def _through_class(
    m: Machine, instance: Instance, name: str, node: Node, after: Class | None
) -> Value | None:
    member = class_member(m, instance.cls, name, after)
    if member is not None:
        return m.each(member, lambda option: _bind(m, option, instance, instance.cls, node))
    inherited = m.library.inherited(m, instance, name)
    if inherited is not None:
        return inherited
    contents = instance.contents
    if name == "__init__":
        return Native(lambda call: _initialise(m, instance, call))
    if isinstance(contents, Seq) and hasattr(list, name):
        return Native(lambda call: sequence_method(m, contents, name, call) or m.unknown(node))
    if isinstance(contents, Table) and hasattr(dict, name):
        return Native(lambda call: table_method(m, contents, name, call) or m.unknown(node))
    return m.read(contents.cells, ("constant", name)) if isinstance(contents, Table) else None


def _initialise(m: Machine, instance: Instance, call: Call) -> Value:
    if isinstance(instance.contents, Table):
        update_table(m, instance.contents, call)
    elif isinstance(instance.contents, Seq):
        sequence_method(m, instance.contents, "extend", call)
    elif call.args or call.kwargs:
        m.emit_call(Kind.METHOD, "__init__", instance.shadow, call)
    return NONE


def _bind(m: Machine, member: Value, receiver: Value, cls: Class, node: Node) -> Value:
    if not isinstance(member, Function) or member.style == "static":
        return member
    if member.style == "property":
        return m.call(replace(member, style="plain"), Call(node, [receiver]))
    return Bound(member, (cls if member.style == "class" else receiver,))


def _is_property(cls: Class, name: str) -> bool:
    """Only a name that a class body defines twice can have a setter."""
    return any(a.node and len(syntax.definitions(a.node).get(name, ())) > 1 for a in cls.ancestors)


def _birth(owner: Value) -> int:
    if isinstance(owner, Instance):
        return owner.shadow.time
    return owner.time if isinstance(owner, Term) and owner.kind is Kind.CALL else 0


def set_attribute(m: Machine, owner: Value, name: str, value: Value, node: Node) -> None:
    target = node if isinstance(node, ast.Attribute) else None
    live = m.live
    for guard, option in options_of(owner):
        m.live = m.guards.both(live, guard)
        if not m.live:
            continue
        born = _birth(option)
        member = (
            class_member(m, option.cls, name)
            if isinstance(option, Instance) and _is_property(option.cls, name)
            else None
        )
        if isinstance(member, Function) and member.setter is not None:
            m.call(member.setter, Call(node, [option, value]))
        elif isinstance(option, Instance):
            guard = option.shadow.guard
            m.note_store(born, m.write(option.cells, name, value, guard, target, option))
        elif isinstance(option, (Class, Module)) and option.scope is not None:
            names.read(m, option.scope, name)
            m.note_store(born, m.write(option.scope.cells, name, value, TRUE, target, option))
        elif isinstance(option, Term):
            m.emit(Kind.SET_ATTRIBUTE, node, name, option, [m.snapshot(value, node)])
            if not m.library.is_state(name):
                cells = m.term_cells.setdefault(option.origin, {})
                m.note_store(born, m.write(cells, name, value, TRUE, target, option))
        else:
            m.emit(Kind.ESCAPE, node, args=[m.snapshot(value, node)])
    m.live = live
