"""`nn.Module` and its containers, as the interpreter needs them."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cache, partial

from gradfix._interp import classes, loops, syntax
from gradfix._interp.container_methods import sequence_method, spread, update_table
from gradfix._interp.containers import get_item, table_items
from gradfix._interp.functions import object_frame
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Bound,
    Choice,
    Const,
    Instance,
    Kind,
    Native,
    Option,
    Seq,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
)
from gradfix._torch import spellings
from gradfix._torch.events import (
    Copy,
    Plain,
    Whole,
)
from gradfix._torch.hooks import Hooks
from gradfix._torch.libraries import catalog, readers
from gradfix._torch.terms import has_parts, layer_name

_MODULES_LISTED = 12


def is_module(value: Value | None) -> bool:
    return type(value) is Instance and _has_module_base(value.cls.outside_bases)


@cache
def _has_module_base(bases: tuple[str, ...]) -> bool:
    return any(map(spellings.is_module_base, bases))


def extends(instance: Instance, names: frozenset[str]) -> bool:
    return not names.isdisjoint(map(spellings.canonical, instance.cls.outside_bases))


def layer_base(instance: Instance) -> str | None:
    """The base class that brings weights or a forward of its own, such as `nn.Linear`."""
    for base in instance.cls.outside_bases:
        is_bare = spellings.last(base) in ("Module", "LightningModule", "ScriptModule")
        if spellings.is_module_base(base) and not is_bare and instance.contents is None:
            return base
    return None


def children(m: Machine, instance: Instance) -> list[tuple[int, Hashable, Value]]:
    """What a module may have registered: guard, name or position, and value."""
    found: list[tuple[int, Hashable, Value]] = []
    contents = instance.contents
    if isinstance(contents, Seq):
        unnamed = list(enumerate(contents.entries))[len(contents.names) :]
        found += [(guard, index, value) for index, (guard, value) in unnamed]
    elif isinstance(contents, Table):
        found += table_items(m, contents)
    for name in list(instance.cells):
        for guard, value in options_of(m.read(instance.cells, name) or NONE):
            if type(value) is Term or is_module(value):
                found.append((guard, name, value))
    return found


def descendants(m: Machine, instance: Instance) -> list[Option]:
    found: dict[Value, int] = {}

    def visit(guard: int, value: Value) -> None:
        if type(value) is Choice:
            for inner_guard, option in value.options:
                visit(m.guards.both(guard, inner_guard), option)
            return
        known = found.get(value)
        found[value] = guard if known is None else m.guards.either(known, guard)
        if type(value) is Instance and found[value] != known:
            for held, _, child in children(m, value):
                visit(guard if held == TRUE else m.guards.both(guard, held), child)

    visit(TRUE, instance)
    return [(guard, value) for value, guard in found.items()]


def whole(m: Machine, module: Value, call: Call) -> Value:
    """A term for a module with all its parts, as they are now."""
    if isinstance(module, Choice):
        return Choice([(guard, whole(m, option, call)) for guard, option in module.options])
    if not isinstance(module, Instance):
        return module
    parts = [(g, v.shadow if type(v) is Instance else v) for g, v in descendants(m, module)]
    return m.note(Whole(), call.node, module, [Seq("tuple", parts)])


def _listing(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    if name.endswith("children"):
        listed = [
            (guard, key if isinstance(key, Value) else Const(str(key)), value)
            for guard, key, value in children(m, instance)
        ]
    else:
        listed = [(guard, NONE, value) for guard, value in descendants(m, instance)]
    is_exact = not isinstance(instance.contents, Seq) or instance.contents.is_exact
    listed = [entry for entry in listed if may_be_module(entry[2])]
    if name.endswith("modules") and len(listed) > _MODULES_LISTED:
        listed, is_exact = [(TRUE, NONE, spread(m, whole(m, instance, call), call))], False
    elif name.endswith("modules"):
        composite = [(g, v) for g, _, v in listed if isinstance(v, Term) and has_parts(v)]
        listed += [(guard, NONE, spread(m, layer, call)) for guard, layer in composite]
    entries = [
        (guard, Seq.of(m.unknown(call.node) if key is NONE else key, value))
        if name.startswith("named")
        else (guard, value)
        for guard, key, value in listed
    ]
    return Seq("list", entries, m.time, is_exact)


def may_be_module(value: Value) -> bool:
    if not isinstance(value, Term):
        return True
    maker = dotted_name(value.origin.receiver)
    if spellings.is_layer_class(maker) or maker.endswith(".load"):
        return True
    if catalog.made_as(value) and not catalog.is_network(value):
        return False
    if maker and readers.makes_data(maker):
        return False
    if isinstance(value.event, Copy):
        return may_be_module(value.args[0])
    return value.kind in (Kind.CALL, Kind.SKIPPED, Kind.EVENT, Kind.ELEMENT)


def run_opaque(m: Machine, kind: Kind, name: str, network: Term, call: Call) -> Value:
    result = m.emit_call(kind, name, network, call)
    layer = layer_name(network)
    if layer not in spellings.RECURRENT_LAYERS:
        return result
    first, second, third = (get_item(m, result, Const(i), call.node) for i in range(3))
    return Seq.of(first, Seq.of(second, third) if layer == "LSTM" else second)


def _initialise(m: Machine, instance: Instance, call: Call) -> Value:
    contents = instance.contents
    given = [value for value in call.args if value is not NONE and not isinstance(value, Const)]
    if isinstance(contents, Table):
        update_table(m, contents, call.with_args(*given))
    elif isinstance(contents, Seq) and given:
        items: Value = Seq.of(*given) if extends(instance, _SEQUENTIAL) else given[0]
        if isinstance(given[0], Table):
            items = m.call_method(given[0], "values", call.with_args())
            _name_layers(m, instance, given[0], call)
        sequence_method(m, contents, "extend", call.with_args(items))
        contents.is_exact &= not call.is_open
    return NONE


def _name_layers(m: Machine, sequential: Instance, layers: Table, call: Call) -> None:
    items = table_items(m, layers)
    names = [key.value for _, key, _ in items if isinstance(key, Const)]
    if isinstance(sequential.contents, Seq) and len(names) == len(items):
        sequential.contents.names = names
        for name, (_, _, layer) in zip(names, items, strict=True):
            classes.set_attribute(m, sequential, name, layer, call.node)


_SEQUENTIAL = frozenset({"torch.nn.Sequential"})


def _forward(m: Machine, instance: Instance, call: Call) -> Value:
    value = call.argument(0, "input")
    if not extends(instance, _SEQUENTIAL) or value is None:
        return run_opaque(m, Kind.METHOD, "forward", instance.shadow, call)
    assert isinstance(instance.contents, Seq)
    with object_frame(m, instance, call) as frame:
        for guard, layer in _in_order(m, instance, instance.contents):
            live = m.live
            m.live = m.guards.both(live, guard)
            if m.live == live:
                value = m.call(layer, call.with_args(value))
            elif m.live:
                result = m.call(layer, call.with_args(value))
                m.live = live
                value = m.choose([(guard, result), (guard ^ 1, value)])
            m.live = live
        frame.result = value
    return value


def _in_order(m: Machine, sequential: Instance, listed: Seq) -> list[Option]:
    """A module that is assigned to a field takes the place of that name, or comes last."""
    layers = list(listed.entries)
    for name in list(sequential.cells):
        value = m.read(sequential.cells, name) or NONE
        options = [option for _, option in options_of(value)]
        if not any(is_module(o) or (isinstance(o, Term) and layer_name(o)) for o in options):
            continue
        if any(layer in options for _, layer in layers):
            continue
        place = listed.names.index(name) if name in listed.names else name
        if str(place).isdecimal() and (index := int(str(place))) < len(layers):
            holds = m.guards.both(m.live, sequential.cells[name].guard)
            layers[index] = TRUE, m.choose([(holds, value), (holds ^ 1, layers[index][1])])
        else:
            layers.append((sequential.cells[name].guard, value))
    return layers


def _add(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    key, value = call.argument(0, "name"), call.args[1] if len(call.args) > 1 else None
    value = value or next((v for k, v in call.kwargs.items() if k != "name"), NONE)
    if isinstance(instance.contents, Seq) and name in ("add_module", "register_module"):
        sequence_method(m, instance.contents, "append", call.with_args(value))
    label = key.value if isinstance(key, Const) else f"<{m.time}>"
    classes.set_attribute(m, instance, str(label), value, call.node)
    return NONE


def _on_whole(m: Machine, instance: Instance, name: str, call: Call) -> Value:
    result = m.emit_call(Kind.METHOD, name, whole(m, instance, call), call)
    return instance if name == "requires_grad_" else result


def inherited(m: Machine, hooks: Hooks, instance: Instance, name: str) -> Value | None:
    match name:
        case "__init__":
            return Native(partial(_initialise, m, instance))
        case "forward":
            return Native(partial(_forward, m, instance))
        case "__getattr__" | "__setattr__":
            builtin = m.imported(f"builtins.{name.strip('_')}", m.execution.node)
            if not any(
                a.node and name in syntax.definitions(a.node) for a in instance.cls.ancestors
            ):
                return Bound(builtin, (instance,))
        case "module" | "_orig_mod":
            return instance  # wrappers such as DataParallel are seen through
        case "_modules":
            table = Table(m.time)
            update_table(
                m,
                table,
                Call(
                    m.execution.node,
                    [_listing(m, instance, "named_children", Call(m.execution.node, []))],
                ),
            )
            return table
        case "modules" | "named_modules" | "children" | "named_children":
            return Native(partial(_listing, m, instance, name))
        case "add_module" | "register_module" | "register_parameter" | "register_buffer":
            return Native(partial(_add, m, instance, name))
        case "register_forward_hook" | "register_forward_pre_hook":
            return Native(partial(hooks.register, m, instance, name))
        case "zero_grad" | "requires_grad_" | "load_state_dict" | "update_parameters":
            return Native(partial(_on_whole, m, instance, name))
        case "register_backward_hook" | "register_full_backward_hook":
            return Native(partial(_on_whole, m, instance, name))
        case "state_dict" | "buffers" | "named_buffers" | "no_sync":
            return Native(lambda call: m.note(Plain(), call.node))
        case "get_submodule":
            return Native(partial(_submodule, m, instance))
        case "apply":
            return Native(partial(_apply, m, instance))
    is_cast = name in ("cpu", "float", "double", "half", "bfloat16", "type")
    return Native(lambda _: instance) if is_cast or name in spellings.SELF_RETURNING else None


def _submodule(m: Machine, instance: Instance, call: Call) -> Value:
    path = call.argument(0, "target")
    if not isinstance(path, Const) or not isinstance(path.value, str):
        return m.emit_call(Kind.METHOD, "get_submodule", instance.shadow, call)
    found: Value = instance
    for name in filter(None, path.value.split(".")):
        if name.isdecimal():
            found = get_item(m, found, Const(int(name)), call.node)
        else:
            found = m.attribute(found, name, call.node)
    return found


def _apply(m: Machine, instance: Instance, call: Call) -> Value:
    function = call.argument(0, "fn")
    if function is not None:

        def visit(module: Value) -> None:
            m.call(function, call.with_args(module))

        loops.iterate(m, _listing(m, instance, "modules", call), call.node, visit)
    return instance


def deep_copy(m: Machine, value: Value, call: Call, copies: dict[Value, Value]) -> Value:
    if value in copies:
        return copies[value]
    if isinstance(value, Term):
        copies[value] = m.note(Copy(), call.node, args=[value])
    elif isinstance(value, Choice):
        return Choice([(g, deep_copy(m, v, call, copies)) for g, v in value.options])
    elif isinstance(value, Seq):
        entries = [(g, deep_copy(m, v, call, copies)) for g, v in value.entries]
        copies[value] = Seq(value.kind, entries, m.time, value.is_exact)
    elif isinstance(value, Table):
        table = copies[value] = Table(m.time, keys=dict(value.keys), is_exact=value.is_exact)
        for key in value.cells:
            inner = deep_copy(m, m.read(value.cells, key) or NONE, call, copies)
            m.write(table.cells, key, inner, m.live)
    elif isinstance(value, Instance):
        shadow = m.emit(Kind.UNKNOWN, call.node, value.shadow.name)
        twin = copies[value] = Instance(value.cls, shadow)
        for name in list(value.cells):
            inner = deep_copy(m, m.read(value.cells, name) or NONE, call, copies)
            m.write(twin.cells, name, inner, m.live)
        contents = value.contents and deep_copy(m, value.contents, call, copies)
        twin.contents = contents if isinstance(contents, (Seq, Table)) else None
    return copies.get(value, value)
