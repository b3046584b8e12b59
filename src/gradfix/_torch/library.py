"""The part of torch that decides where the program goes next. All else is left to the replay."""

from __future__ import annotations

import ast
import re
from functools import cache, partial

from gradfix._interp import classes, loops
from gradfix._interp.conditions import truth
from gradfix._interp.functions import object_frame
from gradfix._interp.guards import TRUE
from gradfix._interp.machine import Machine
from gradfix._interp.records import Call
from gradfix._interp.values import (
    NONE,
    Bound,
    Choice,
    Const,
    Function,
    Instance,
    Kind,
    Native,
    Seq,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
    terms_in,
)
from gradfix._torch import conventions, modes, modules, operations, spellings
from gradfix._torch.events import (
    Checkpointed,
    DirectCall,
    LateCall,
    Output,
    Reparametrized,
    Wrapped,
)
from gradfix._torch.libraries import launchers, lightning
from gradfix._torch.modules import operation_name
from gradfix._torch.shortcuts import Shortcuts

_CAST = re.compile(r"float|double|half|long|int|bool|dtype")
_TENSOR_CLASSES = ("Tensor", "Variable")
_MODULE_CLASSES = spellings.LIST_MODULES | spellings.DICT_MODULES | {"torch.nn.Module"}


class Torch:
    direct_methods = frozenset({"forward"})
    pure_methods = frozenset({"size", "dim"})

    def __init__(self, followed_in_full: frozenset[str] = frozenset()) -> None:
        self.shortcuts = Shortcuts(followed_in_full)
        self.hooks = modules.Hooks()
        self._modes = modes.Modes()

    def owns(self, module: str) -> bool:
        return module.partition(".")[0] in spellings.FRAMEWORKS or module.startswith("types.")

    def customary(self, name: str) -> str | None:
        return spellings.CUSTOMARY_IMPORTS.get(name)

    def exports(self, module: str, name: str) -> bool:
        if module in ("torch.nn", "torch.optim"):
            return name[:1].isupper()
        if module == "torch.autograd":
            return name in ("Variable", "grad", "backward", "Function")
        return module.startswith("torch") and operations.effect_of(name) is not None

    def is_state(self, attribute: str) -> bool:
        return attribute in spellings.STATE_ATTRIBUTES

    def keeps_choices(self, method: str) -> bool:
        return method == "detach"  # so that a fix leaves the rest of the run as it was

    def call(self, m: Machine, callee: Term, call: Call) -> Value | None:
        if callee.kind is Kind.IMPORT:
            if _only_computes(callee.name) and not isinstance(call.argument(0), Instance):
                return None
            return self._call_function(m, spellings.canonical(callee.name), callee, call)
        if callee.kind is Kind.ATTRIBUTE and callee.name in _BOUND_LATER and callee.receiver:
            m.note(LateCall(), call.node, callee)
            return m.call_method(callee.receiver, callee.name, call)
        is_layer = modules.layer_name(callee)
        maker = "" if is_layer else spellings.last(dotted_name(callee.receiver))
        if maker in spellings.GRAD_CONTEXTS and call.args:
            return _decorated(callee, call.args[0])
        if not (self.hooks.count and self.hooks.of(callee)):
            return modules.run_opaque(m, Kind.CALL, "", callee, call) if is_layer else None
        return self.hooks.around(
            m, callee, call, partial(modules.run_opaque, m, Kind.CALL, "", callee)
        )

    def _call_function(self, m: Machine, name: str, callee: Term, call: Call) -> Value | None:
        first = call.argument(0)
        owner, _, member = name.rpartition(".")
        if name in _MODULE_CLASSES:
            return classes.instantiate(m, classes.outside_class(name), call)
        if name in ("torch.autograd.backward", "torch.autograd.grad"):
            m.pass_milestone()
        elif member == "set_grad_enabled" and (flag := call.argument(0, "mode")) is not None:
            term = m.emit_call(Kind.CALL, "", callee, call)
            m.mode = m.guards.select(m.live, truth(m, flag), m.mode)
            return term
        elif name in spellings.WRAPPERS or spellings.reparametrization(name):
            module = first or call.kwargs.get("module") or call.kwargs.get("model")
            if module is not None:
                kind = spellings.reparametrization(name)
                m.note(Reparametrized(kind) if kind else Wrapped(name), call.node, module)
            return module
        if name == "torch.is_grad_enabled":
            return m.boolean(m.mode)
        if name in spellings.CONSTANT_CALLS:
            return m.identify(m.emit_call(Kind.CALL, "", callee, call), name)
        if first is None:
            return None
        if name == "torch.is_tensor":
            given = call.with_args(first, m.imported("torch.Tensor", call.node))
            return m.call(m.imported("builtins.isinstance", call.node), given)
        if name == "builtins.type" and isinstance(first, Term) and _is_tensor(first):
            return m.imported("torch.Tensor", call.node)
        if name == "copy.deepcopy":
            copies: dict[Value, Value] = {}
            twin = modules.deep_copy(m, first, call, copies)
            self.hooks.were_copied |= any(map(self.hooks.of, copies))
            return twin
        if spellings.is_optimizer_class(owner):
            return m.call_method(
                first.shadow if isinstance(first, Instance) else first,
                member,
                Call(call.node, call.args[1:], call.kwargs),
            )
        if name.startswith(
            ("torch.func", "torch.vmap", "torch.autograd.functional")
        ) and isinstance(first, (Function, Bound)):
            # What the function closes over is a part of the result's graph.
            inner = m.call(first, Call(call.node, [], is_open=True))
            m.emit(Kind.ESCAPE, call.node, args=[m.snapshot(inner, call.node)])
        if name.startswith("torch.utils.checkpoint") and member == "checkpoint":
            return _checkpoint(m, first, call)
        if name.endswith("amp.initialize"):
            return first if len(call.args) == 1 else Seq.of(*call.args[:2])
        rest = Call(call.node, call.args[1:], call.kwargs, call.operands, call.is_open)
        if owner == "torch.Tensor":
            return m.call_method(first, member, rest)
        if isinstance(first, Instance) and owner in map(spellings.canonical, _bases(first)):
            method = self.inherited(m, first, member)
            return m.call(method, rest) if method else m.call_method(first.shadow, member, rest)
        return None

    def method(self, m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
        if name == "apply" and isinstance(receiver, Term) and modules.layer_name(receiver):
            function = call.argument(0, "fn")
            if isinstance(function, Function) and "init" not in function.name:
                m.call(function, call.with_args(receiver))
        if name in spellings.SELF_RETURNING and not _is_other_use(name, call):
            m.emit_call(Kind.METHOD, name, receiver, call)
            return self._modes.switch(receiver, name, call) if name in modes.SWITCHES else receiver
        if name in ("parameters", "named_parameters"):
            return modules.parameters(m, receiver, name, call)
        if name in ("register_forward_hook", "register_forward_pre_hook"):
            return self.hooks.register(m, receiver, name, call)
        if name == "forward" and isinstance(receiver, Term):
            return modules.run_opaque(m, Kind.METHOD, name, receiver, call)
        if name in ("cpu", "float", "double", "half") and isinstance(receiver, Term):
            return _same_object(m, receiver, name, call)
        if name == "enter_context" and call.args and self.mode_inside(m, call.args[0]) is not None:
            m.blind_spot = f"the grad mode on line {call.node.lineno} is entered out of sight"
        closure = call.argument(0, "closure")
        if name == "step" and isinstance(closure, (Function, Bound)):
            return _step_with_closure(m, receiver, closure, call)
        if name in spellings.BACKWARD_CALLS:
            m.pass_milestone()
        elif isinstance(receiver, Term) and _is_field(m, receiver, name):
            return m.call(m.attribute(receiver, name, call.node), call)
        return launchers.method(receiver, name, call) or lightning.method(m, name, call)

    def construct(self, m: Machine, instance: Instance) -> None:
        if modules.extends(instance, spellings.LIST_MODULES):
            instance.contents = Seq("list", [], m.time)
        elif modules.extends(instance, spellings.DICT_MODULES):
            instance.contents = Table(m.time)
        is_optimizer = next(filter(spellings.is_optimizer_class, instance.cls.outside_bases), None)
        instance.shadow.name = modules.layer_base(instance) or is_optimizer or instance.shadow.name

    def inherited(self, m: Machine, instance: Instance, name: str) -> Value | None:
        if not modules.is_module(instance):
            return None
        if name in ("__call__", "_call_impl"):
            return Native(partial(self._call_module, m, instance))
        if name in modes.SWITCHES:
            return Native(partial(self._modes.switch, instance, name))
        special = (
            lightning.inherited(m, instance, name) if lightning.is_lightning(instance) else None
        )
        return special or modules.inherited(m, self.hooks, instance, name)

    def direct_call(self, m: Machine, receiver: Value, name: str, call: Call) -> Value:
        m.note(DirectCall(), call.node, receiver)
        m.patience = None

        def run(option: Value) -> Value:
            if isinstance(option, Instance) and modules.is_module(option):
                with object_frame(m, option, call) as frame:
                    frame.result = self._forward(m, option, call)
                return frame.result
            return m.call_method(option, name, call)

        return m.each(
            classes.without_none(m, receiver) if isinstance(receiver, Choice) else receiver, run
        )

    def _forward(self, m: Machine, instance: Instance, call: Call) -> Value:
        forward = partial(m.call_method, instance, "forward", call)
        result = self.shortcuts.run(m, instance, call, self.hooks.count, forward)
        if isinstance(result, Term) and result.kind is Kind.SKIPPED and result.frame is m.frame:
            result.receiver = modules.whole(m, instance, call)
        return result

    def _call_module(self, m: Machine, instance: Instance, call: Call) -> Value:
        with object_frame(m, instance, call) as frame:
            frame.result = self.hooks.around(m, instance, call, partial(self._forward, m, instance))
        return frame.result

    def exposed(self, m: Machine, value: Value, call: Call) -> Value:
        is_network = any(modules.is_module(option) for _, option in options_of(value))
        return modules.whole(m, value, call) if is_network else value

    def drive(self, m: Machine, instance: Instance, method: str, call: Call) -> bool:
        if method == "training_step" and lightning.is_lightning(instance):
            lightning.fit(m, instance, call)
            return True
        return False

    def may_set_up(self, method: str) -> bool:
        return conventions.may_set_up(method)

    def mode_inside(self, m: Machine, context: Value) -> int | None:
        mode, is_switch = m.mode, False
        for guard, option in options_of(context):
            is_call = isinstance(option, Term) and option.kind is Kind.CALL
            name = dotted_name(option.receiver if is_call and isinstance(option, Term) else option)
            member = spellings.last(name) if name.startswith("torch.") else ""
            flag = option.argument(0, "mode") if is_call and isinstance(option, Term) else None
            if member == "set_grad_enabled":
                enabled = truth(m, flag or NONE)
            elif member in spellings.GRAD_CONTEXTS:
                is_on = TRUE if flag is None else truth(m, flag)
                enabled = m.guards.select(is_on, int(spellings.GRAD_CONTEXTS[member]), m.mode)
            else:
                continue
            mode, is_switch = m.guards.select(guard, enabled, mode), True
        return mode if is_switch else None

    def is_inert(self, term: Term) -> bool:
        return _is_plain_number(term, 6)

    def truth(self, term: Term) -> bool | None:
        if term.kind is Kind.ATTRIBUTE:
            is_parameter = isinstance(term.receiver, Term) and term.receiver.name == "*"
            return term.name == "grad" or (term.name == "requires_grad" and is_parameter) or None
        maker = dotted_name(term.origin.receiver) if term.origin.kind is Kind.CALL else ""
        return spellings.is_layer_class(maker) or spellings.is_optimizer_class(maker) or None

    def condition(self, m: Machine, term: Term) -> int | None:
        is_mode = term.kind is Kind.ATTRIBUTE and term.name == "training"
        return self._modes.is_training(m, term) if is_mode else None

    def is_instance(self, value: Term | Instance, class_name: str) -> bool | None:
        wanted = spellings.canonical(class_name)
        is_module = modules.is_module(value) or (
            isinstance(value, Term) and modules.layer_name(value)
        )
        if is_module and wanted == "torch.nn.Module":
            return True
        if wanted in spellings.WRAPPERS:
            return None
        if isinstance(value, Instance):
            bases = value.cls.outside_bases
            return None if "?" in bases else wanted in map(spellings.canonical, bases)
        if layer := modules.layer_name(value):
            return (
                None if spellings.last(wanted).startswith("_") else spellings.last(wanted) == layer
            )
        return spellings.last(wanted) in _TENSOR_CLASSES if _is_tensor(value) else None

    def length(self, term: Term) -> int | None:
        term = term.origin
        if term.kind is Kind.OPERATOR and term.name in ("add", "mul") and len(term.args) == 2:
            scaled = [value for value in term.args if not isinstance(value, Const)]
            return (
                self.length(scaled[0]) if len(scaled) == 1 and isinstance(scaled[0], Term) else None
            )
        maker = dotted_name(term.receiver) if term.kind is Kind.CALL else ""
        size = term.argument(0) if maker in ("torch.randn", "torch.rand") else None
        return size.value if isinstance(size, Const) and type(size.value) is int else None


_BOUND_LATER = spellings.words("backward step zero_grad item detach parameters")


@cache
def _only_computes(function: str) -> bool:
    """True for the commonest functions, to spare them the search for a special case."""
    name = spellings.canonical(function)
    is_layer = spellings.is_layer_class(name) and name not in _MODULE_CLASSES | spellings.WRAPPERS
    is_plain = name.rpartition(".")[0] in ("torch", "torch.nn.functional", "torch.autograd")
    is_operation = is_plain and operations.effect_of(name) and not name.startswith("torch.is_")
    return bool(is_layer or is_operation or name.startswith("numpy."))


def _is_field(m: Machine, owner: Term, name: str) -> bool:
    """Whether `owner.name(...)` calls something that the owner holds, as `self.netD(x)` does."""
    if name in _BOUND_LATER or name in spellings.MODULE_METHODS or operations.effect_of(name):
        return False
    return conventions.is_network(name) or m.is_identified(name, owner.origin)


def _bases(instance: Instance) -> tuple[str, ...]:
    extra = ("torch.nn.Module",) if modules.is_module(instance) else ()
    return (*instance.cls.outside_bases, *extra)


def _decorated(context: Term, function: Value) -> Value | None:
    if not isinstance(function, Function):
        return None
    contexts = (*function.contexts, context)
    return Function(function.node, function.scope, function.owner, function.style, contexts)


def _is_other_use(name: str, call: Call) -> bool:
    if name == "apply":
        return not all(
            isinstance(value, (Function, Bound, Instance)) for value in call.args
        ) and not any("init" in conventions.name_of(value) for value in call.args)
    if name == "to" and isinstance(call.node, ast.Call):
        given = [*call.node.args, *(keyword.value for keyword in call.node.keywords)]
        names = (getattr(node, "attr", getattr(node, "id", "")) for node in given)
        return "copy" in call.kwargs or any(map(_CAST.search, names))
    return name in ("train", "eval") and not all(isinstance(value, Const) for value in call.args)


def _same_object(m: Machine, receiver: Term, name: str, call: Call) -> Term:
    """A cast gives a new tensor, but the same network."""
    term = m.emit_call(Kind.METHOD, name, receiver, call)
    term.same_as = receiver.origin
    return term


def _step_with_closure(m: Machine, optimizer: Value, closure: Value, call: Call) -> Value:
    results: list[Value] = []

    def evaluate_and_step() -> None:
        mode, m.mode = m.mode, TRUE
        results.append(m.call(closure, call.with_args()))
        m.mode = mode
        m.emit(Kind.METHOD, call.node, "step", optimizer)

    loops.repeat(m, call.node, evaluate_and_step)
    return results[0] if results else NONE


def _checkpoint(m: Machine, function: Value, call: Call) -> Value:
    inputs = call.args[1:]
    result = m.call(function, Call(call.node, inputs, operands=call.operands))
    reentrant = call.kwargs.get("use_reentrant")
    if isinstance(reentrant, Const) and reentrant.value is False:
        return result

    def tie(value: Value) -> Value:
        if isinstance(value, Seq):
            return Seq(value.kind, [(guard, tie(inner)) for guard, inner in value.entries])
        return m.note(Checkpointed(), call.node, value, inputs)

    return tie(result)


def _is_plain_number(term: Term, depth: int) -> bool:
    if term.kind in (Kind.OPERATOR, Kind.UPDATE) and depth:
        inputs = (inner for value in (term.receiver, *term.args) for inner in terms_in(value))
        return all(_is_plain_number(inner, depth - 1) for inner in inputs)
    is_number = term.kind is Kind.METHOD and term.name in ("item", "size")
    return is_number or spellings.is_inert(dotted_name(term.receiver))


def _is_tensor(term: Term, depth: int = 8) -> bool:
    if not depth:
        return False
    if term.kind in (Kind.OPERATOR, Kind.UPDATE):
        inputs = (term.receiver, *term.args) if term.name != "format" else ()
        return any(isinstance(value, Term) and _is_tensor(value, depth - 1) for value in inputs)
    receiver = term.receiver
    if (
        term.kind is Kind.ITEM
        and isinstance(receiver, Term)
        and isinstance(receiver.receiver, Term)
    ):
        return bool(modules.layer_name(receiver.receiver)) or _is_tensor(receiver, depth - 1)
    if isinstance(term.event, Output):
        return isinstance(term.args[0], Term) and _is_tensor(term.args[0], depth - 1)
    if not isinstance(receiver, Term) or term.kind not in (Kind.CALL, Kind.METHOD):
        return False
    name = operations.normalised(operation_name(term))
    if modules.layer_name(receiver):
        return term.kind is Kind.CALL
    effect = operations.effect_of(name)
    if effect in (None, operations.Effect.NUMBER) or name in ("item", "tolist", "numpy"):
        return False
    is_torch = dotted_name(receiver).startswith("torch.") or _is_tensor(receiver, depth - 1)
    return is_torch and name not in operations.SEQUENCE_MAKERS
