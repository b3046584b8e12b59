"""The part of torch that decides where the program goes next. All else is left to the replay."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import cache, partial

from gradfix._interp import classes, loops, syntax
from gradfix._interp.conditions import truth, unknown_condition
from gradfix._interp.entries import methods_of
from gradfix._interp.functions import object_frame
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
    Native,
    Seq,
    Table,
    Term,
    Value,
    dotted_name,
    options_of,
    terms_in,
)
from gradfix._torch import (
    contexts,
    evident,
    modes,
    modules,
    operations,
    parameters,
    probed,
    repeats,
    spellings,
    terms,
    wrappers,
)
from gradfix._torch.events import (
    Data,
    Described,
    DirectCall,
    Idle,
    LateCall,
    Supposed,
)
from gradfix._torch.guesses import by_name
from gradfix._torch.guesses.record import Belief
from gradfix._torch.hooks import Hooks
from gradfix._torch.libraries import catalog, configuring, launchers, lightning, pretrained, trainer
from gradfix._torch.libraries.deepspeed import Engines
from gradfix._torch.libraries.launching import Launching
from gradfix._torch.libraries.vocabulary import Does
from gradfix._torch.shortcuts import Shortcuts
from gradfix._torch.side_calls import SideCalls
from gradfix._torch.terms import layer_name

_TENSOR_CLASSES = ("Tensor", "Variable")
_GIVING_BACK = (Does.WRAPS, Does.ADAPTS, Does.FREEZES)
_MODULE_CLASSES = spellings.LIST_MODULES | spellings.DICT_MODULES | {"torch.nn.Module"}


class Torch:
    direct_methods = frozenset({"forward"})
    pure_methods = frozenset({"size", "dim"})

    def __init__(self, followed_in_full: frozenset[str] = frozenset()) -> None:
        self.shortcuts = Shortcuts(followed_in_full)
        self._side_calls: SideCalls | None = None
        self.hooks = Hooks()
        self.wrappers = wrappers.Wrappers()
        self._launching = Launching(self.wrappers)
        self._engines = Engines()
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
        return operations.named(f"{module}.{name}") is not None

    def has_members_alike(self, module: str) -> bool:
        return module == "torchvision.models"

    def is_state(self, attribute: str) -> bool:
        return attribute in spellings.STATE_ATTRIBUTES

    def keeps_choices(self, method: str) -> bool:
        return method == "detach"  # so that a fix leaves the rest of the run as it was

    def call(self, m: Machine, callee: Term, call: Call) -> Value | None:
        if callee.kind is Kind.IMPORT:
            if configuring.binds(callee.name) and (bound := configuring.bound(m, call)):
                return bound
            if _only_computes(callee.name) and not isinstance(call.argument(0), Instance):
                return None
            return self._call_function(m, spellings.canonical(callee.name), callee, call)
        if callee.kind is Kind.ATTRIBUTE and callee.name in _BOUND_LATER and callee.receiver:
            m.note(LateCall(), call.node, callee)
            return m.call_method(callee.receiver, callee.name, call)
        if call.args and contexts.is_known_decorator(callee):
            return wrappers.decorated(call.args[0], callee) or call.args[0]
        if len(call.args) == 1 and wrappers.is_decorated_by_hand(m, call.args[0]):
            return wrappers.decorated(call.args[0], callee)
        if catalog.made_as(callee):
            m.note(Described(), call.node)
        if self.hooks.count and self.hooks.of(callee):
            return self.hooks.around(m, callee, call, partial(self._run_unseen, m, callee))
        is_plain = not layer_name(callee) and not self.wrappers.has_any(callee)
        return None if is_plain else self._run_unseen(m, callee, call)

    def _run_unseen(self, m: Machine, network: Term, call: Call, method: str = "") -> Value:
        layer = terms.layer_of(network)
        if m.mode:
            m.note_progress()
        if layer and layer.is_idle_in_eval and call.args and self._modes.is_evaluating(network):
            return m.note(Idle(), call.node, network, call.args[:1])
        run = partial(
            modules.run_opaque, m, Kind.METHOD if method else Kind.CALL, method, network, call
        )
        return self.wrappers.run(m, network, call, run, is_called=not method)

    def _call_function(self, m: Machine, name: str, callee: Term, call: Call) -> Value | None:
        first = call.argument(0)
        owner, _, member = name.rpartition(".")
        if name in _MODULE_CLASSES or (m.facts and trainer.is_trainer_class(name)):
            return classes.instantiate(m, classes.outside_class(name), call)
        if name in ("torch.autograd.backward", "torch.autograd.grad"):
            m.pass_milestone()
        elif member == "set_grad_enabled" and (flag := call.argument(0, "mode")) is not None:
            term = m.emit_call(Kind.CALL, "", callee, call)
            m.mode = m.guards.select(m.live, truth(m, flag), m.mode)
            return term
        elif name in spellings.WRAPPERS or spellings.reparametrization(name):
            return self.wrappers.wrap(m, name, callee, call)
        if name == "deepspeed.initialize":
            return self._engines.initialize(m, callee, call)
        if name == "torch.is_grad_enabled":
            return m.boolean(m.mode)
        if name in spellings.CONSTANT_CALLS:
            return m.identify(m.emit_call(Kind.CALL, "", callee, call), name)
        first = first or call.kwargs.get("model")
        if first is None:
            return None
        if (model := catalog.named(name)) and model.does in _GIVING_BACK:
            exposed = Call(call.node, [self.exposed(m, v, call) for v in call.args], call.kwargs)
            term = m.emit_call(Kind.CALL, "", callee, exposed)
            return first if catalog.made_as(term) else term
        if spellings.is_quantizing(name):
            return wrappers.quantizing(m, call, first)
        if name in ("builtins.any", "builtins.all"):
            return parameters.quantified(m, name, first, call)
        if name == "torch.is_tensor":
            given = call.with_args(first, m.imported("torch.Tensor", call.node))
            return m.call(m.imported("builtins.isinstance", call.node), given)
        if name == "builtins.type" and isinstance(first, Term) and evident.is_tensor(first):
            return m.imported("torch.Tensor", call.node)
        if name == "copy.copy" and (
            modules.is_module(first) or any(map(layer_name, terms_in(first, 0)))
        ):
            return first  # the copy has the same parameters, parts and hooks
        if name in ("copy.deepcopy", "torch.optim.swa_utils.AveragedModel"):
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
            return wrappers.checkpoint(m, first, call)
        if name == "torch.utils.checkpoint.checkpoint_sequential":
            return wrappers.checkpoint_sequential(m, first, call)
        if name.endswith("parallel.data_parallel") and (batch := call.argument(1, "inputs")):
            args = [v for _, v in batch.entries] if isinstance(batch, Seq) else [batch]
            return m.call(first, Call(call.node, args, operands=call.operands))
        if name.endswith("amp.initialize"):
            m.note(Supposed(Belief.PREPARES), call.node, callee, [modules.whole(m, first, call)])
            return first if len(call.args) == 1 else Seq.of(*call.args[:2])
        rest = Call(call.node, call.args[1:], call.kwargs, call.operands, call.is_open)
        if owner == "torch.Tensor":
            return m.call_method(first, member, rest)
        if isinstance(first, Instance) and owner in map(spellings.canonical, _bases(first)):
            method = self.inherited(m, first, member)
            return m.call(method, rest) if method else m.call_method(first.shadow, member, rest)
        return None

    def method(self, m: Machine, receiver: Value, name: str, call: Call) -> Value | None:
        if name not in spellings.BACKWARD_CALLS and launchers.is_among(receiver):
            return m.each(receiver, lambda option: m.call_method(option, name, call))
        if self._engines.has(receiver, name):
            return self._engines.call(m, receiver, name, call)
        if isinstance(receiver, Class) and (made := pretrained.load(m, receiver, name, call)):
            return made
        if catalog.made_as(receiver):
            m.note(Described(), call.node)
        function = call.argument(0, "fn") if name == "apply" else None
        if isinstance(receiver, Term) and function and _is_applied(receiver, function):
            m.call(function, call.with_args(receiver))
            return receiver
        if name == "compile" and isinstance(receiver, Term) and layer_name(receiver):
            return self._compile(receiver, call)
        if name in spellings.SELF_RETURNING and not _is_other_use(name, call):
            m.emit_call(Kind.METHOD, name, receiver, call)
            return (
                self._modes.switch(m, receiver, name, call) if name in modes.SWITCHES else receiver
            )
        if name in ("parameters", "named_parameters"):
            return parameters.listing(m, receiver, name, call)
        if name in ("dim", "ndimension") and parameters.is_listed(receiver):
            assert isinstance(receiver, Term)
            return parameters.rank(m, receiver, name, call)
        if name in ("register_forward_hook", "register_forward_pre_hook"):
            return self.hooks.register(m, receiver, name, call)
        if name == "forward" and isinstance(receiver, Term):
            return self._run_unseen(m, receiver, call, name)
        if name in spellings.CASTS and isinstance(receiver, Term):
            return _same_object(m, receiver, name, call)
        if name == "enter_context" and any(map(_changes_autograd, terms_in(call.argument(0)))):
            m.lose_track("a context that changes autograd is entered out of sight")
        closure = call.argument(0, "closure")
        if name == "step":
            lightning.before_manual_step(m, receiver, call)
        if name == "step" and isinstance(closure, Native):  # Lightning's, which steps nothing
            m.call(closure, call.with_args())
            return m.emit(Kind.METHOD, call.node, "step", receiver)
        is_code = closure and all(isinstance(c, Function | Bound) for _, c in options_of(closure))
        if name == "step" and closure and is_code:
            return _step_with_closure(m, receiver, closure, call)
        if name in spellings.BACKWARD_CALLS:
            m.pass_milestone()
        elif isinstance(receiver, Term) and _is_field(m, receiver, name):
            return m.call(m.attribute(receiver, name, call.node), call)
        return self._launching.method(m, receiver, name, call) or lightning.method(
            m, receiver, name, call
        )

    def watched_call(
        self, m: Machine, function: Function, call: Call, run: Callable[[], Value]
    ) -> Value:
        return self._aside(m).repeats.training(function, call, run)

    def side_call(
        self, m: Machine, function: Function, call: Call, run: Callable[[], Value]
    ) -> Value:
        owner = call.args[0] if call.args and function.owner else None
        is_computing = m.trip and modules.is_module(owner) and m.frame.callee is not owner
        if is_computing and isinstance(owner, Instance):
            state = (self.hooks.count, self._modes.is_evaluating(owner.shadow))
            run = partial(self.shortcuts.run, m, owner, call, state, run, function)
        return self._aside(m).run(function, call, run)

    def example_of(self, m: Machine, declared: Value, function: Function) -> Value | None:
        """A trainer that names its network's class is followed with one of those."""
        is_trainer = function.name == "__init__" and m.frame.depth == 1 and m.is_watching
        if not is_trainer or not isinstance(declared, Class) or declared.node is None:
            return None
        if not any(map(spellings.is_module_base, declared.outside_bases)):
            return None
        forward = methods_of(declared).get("forward")
        if forward is None or isinstance(forward.body[-1], ast.Raise | ast.Pass):
            return None  # a base class
        m.note(Supposed(Belief.AS_DECLARED), function.node)
        return classes.made_in_full(m, declared, Call(function.node, []))

    def stand_in(self, m: Machine, cls: Class, call: Call) -> Value | None:
        return self._aside(m).construct(cls, call)

    def _aside(self, m: Machine) -> SideCalls:
        self._side_calls = self._side_calls or SideCalls(m)
        return self._side_calls

    def may_steer(self, function: Function) -> bool:
        return repeats.may_steer_training(syntax.mentioned_names(function.node))

    def construct(self, m: Machine, instance: Instance) -> None:
        if modules.extends(instance, spellings.LIST_MODULES):
            instance.contents = Seq("list", [], m.time)
        elif modules.extends(instance, spellings.DICT_MODULES):
            instance.contents = Table(m.time)
        bases = instance.cls.outside_bases
        known_base = next(
            (b for b in bases if spellings.is_optimizer_class(b) or ".utils.data." in b), None
        )
        instance.shadow.name = modules.layer_base(instance) or known_base or instance.shadow.name

    def inherited(self, m: Machine, instance: Instance, name: str) -> Value | None:
        if not modules.is_module(instance):
            return trainer.inherited(m, instance, name) if trainer.is_trainer(instance) else None
        if self._engines.has(instance, name):
            return Native(partial(self._engines.call, m, instance, name))
        if name in ("__call__", "_call_impl"):
            return Native(partial(self._call_module, m, instance))
        if name in ("parameters", "named_parameters"):
            return Native(partial(parameters.listing, m, instance, name))
        if name == "compile":
            return Native(partial(self._compile, instance))
        if name in modes.SWITCHES:
            return Native(partial(self._modes.switch, m, instance, name))
        special = (
            lightning.inherited(m, instance, name) if lightning.is_lightning(instance) else None
        )
        return special or modules.inherited(m, self.hooks, instance, name)

    def _compile(self, module: Value, call: Call) -> Value:
        context = contexts.compiled("torch.compile", call.kwargs.get("backend"))
        self.wrappers.add(module, context, only_when_called=True)
        return NONE

    def direct_call(self, m: Machine, receiver: Value, name: str, call: Call) -> Value:
        m.note(DirectCall(), call.node, receiver)
        m.patience = None

        def run(option: Value) -> Value:
            if isinstance(option, Instance) and modules.is_module(option):
                with object_frame(m, option, call) as frame:
                    frame.result = self._forward(m, option, call, is_called=False)
                return frame.result
            return m.call_method(option, name, call)

        return m.each(
            classes.without_none(m, receiver) if isinstance(receiver, Choice) else receiver, run
        )

    def _forward(
        self, m: Machine, instance: Instance, call: Call, *, is_called: bool = True
    ) -> Value:
        run = partial(self._own_forward, m, instance, call)
        return self.wrappers.run(m, instance, call, run, is_called=is_called)

    def _own_forward(self, m: Machine, instance: Instance, call: Call) -> Value:
        forward = partial(m.call_method, instance, "forward", call)
        result = self.shortcuts.run(
            m,
            instance,
            call,
            (self.hooks.count, self._modes.is_evaluating(instance.shadow)),
            forward,
        )
        if isinstance(result, Term) and result.kind is Kind.SKIPPED and result.frame is m.frame:
            result.receiver = modules.whole(m, instance, call)
        return result

    def _call_module(self, m: Machine, instance: Instance, call: Call) -> Value:
        if m.mode:
            m.note_progress()
        with object_frame(m, instance, call) as frame:
            frame.result = self.hooks.around(m, instance, call, partial(self._forward, m, instance))
        return frame.result

    def exposed(self, m: Machine, value: Value, call: Call) -> Value:
        is_network = any(modules.is_module(option) for _, option in options_of(value))
        return modules.whole(m, value, call) if is_network else value

    def drive(self, m: Machine, instance: Instance, method: str, call: Call) -> bool:
        if method == "training_step" and lightning.is_lightning(instance):
            lightning.fit(m, instance, None, call)
            return True
        if method in trainer.DRIVEN and trainer.is_trainer(instance):
            trainer.train(m, instance, call)
            return True
        return False

    def may_set_up(self, method: str) -> bool:
        return by_name.may_set_up(method)

    def suppose_called(self, m: Machine, instance: Instance, method: ast.stmt) -> None:
        m.note(Supposed(Belief.CALL_ORDER), method, instance.shadow)

    def suppose_trained(self, m: Machine, instance: Instance, call: Call) -> None:
        if modules.is_module(instance):
            m.note(Supposed(Belief.TRAINED), call.node, instance.shadow)
            m.call_method(instance, "train", Call(call.node, []))
            result = m.call(instance, call)
            m.call(m.imported("torch.autograd.backward", call.node), Call(call.node, [result]))

    def mode_inside(self, m: Machine, context: Value) -> int | None:
        return contexts.grad_mode(m, context)

    def surround(self, m: Machine, context: Value, body: Callable[[], Value]) -> Value:
        return contexts.surround(m, context, body)

    def is_foreign(self, term: Term) -> bool:
        maker = dotted_name(term.receiver)
        is_own = (
            maker.startswith(("torch.", "numpy.", "random.", "time.")) and term.kind is Kind.CALL
        )
        is_operation = term.kind is Kind.METHOD and term.name in ("size", "dim", "item", "tolist")
        is_made = bool(layer_name(term) or catalog.made_as(term) or launchers.made_by(term))
        return isinstance(term.event, Data | None) and not (is_own or is_operation or is_made)

    def is_inert(self, term: Term) -> bool:
        return evident.is_plain_number(term, 6)

    def truth(self, term: Term) -> bool | None:
        if term.kind is Kind.ATTRIBUTE:
            return term.name == "grad" or None
        maker = dotted_name(term.origin.receiver) if term.origin.kind is Kind.CALL else ""
        return spellings.is_layer_class(maker) or spellings.is_optimizer_class(maker) or None

    def condition(self, m: Machine, term: Term) -> int | None:
        is_flag = term.kind is Kind.ATTRIBUTE and term.name == "requires_grad"
        if is_flag and parameters.is_listed(term.receiver):
            return unknown_condition(m, "trainable", expected=True)
        is_mode = term.kind is Kind.ATTRIBUTE and term.name == "training"
        return self._modes.is_training(m, term) if is_mode else self._launching.condition(term)

    def is_instance(self, value: Term | Instance, class_name: str) -> bool | None:
        wanted = spellings.canonical(class_name)
        is_module = modules.is_module(value) or (isinstance(value, Term) and layer_name(value))
        is_module = is_module or catalog.is_network(value)
        if is_module and wanted == "torch.nn.Module":
            return True
        if wanted in spellings.WRAPPERS:
            return None
        if isinstance(value, Instance):
            bases = value.cls.outside_bases
            return None if "?" in bases else wanted in map(spellings.canonical, bases)
        if layer := layer_name(value):
            classes_of_layer = probed.classes_of(layer)
            return None if classes_of_layer is None else spellings.last(wanted) in classes_of_layer
        return spellings.last(wanted) in _TENSOR_CLASSES if evident.is_tensor(value) else None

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
    is_special = name.startswith(("torch.is_", "torch.Tensor."))
    return name.startswith("numpy.") or (operations.named(name) is not None and not is_special)


def _changes_autograd(context: Term) -> bool:
    return (
        contexts.is_known_decorator(context) or terms.operation_name(context) == "set_grad_enabled"
    )


def _is_applied(receiver: Term, function: Value) -> bool:
    """Whether `receiver.apply(function)` is a module's, unlike that of an `autograd.Function`."""
    return isinstance(function, (Function, Bound, Instance)) or bool(layer_name(receiver))


def _is_field(m: Machine, owner: Term, name: str) -> bool:
    """Whether `owner.name(...)` calls something that the owner holds, as `self.netD(x)` does."""
    if name in _BOUND_LATER or name in spellings.MODULE_METHODS or operations.method(name):
        return False
    if launchers.made_by(owner) or name in spellings.PART_GETTERS:
        return False
    if (model := catalog.made_as(owner)) and (name in model.methods or model.other_methods):
        return False
    return by_name.is_network(name) or m.is_identified(name, owner.origin)


def _bases(instance: Instance) -> tuple[str, ...]:
    extra = ("torch.nn.Module",) if modules.is_module(instance) else ()
    return (*instance.cls.outside_bases, *extra)


def _is_other_use(name: str, call: Call) -> bool:
    if name == "apply":  # that of an `autograd.Function` is given tensors
        return len(call.args) != 1 or not by_name.is_initialiser(by_name.name_of(call.args[0]))
    if name == "to":
        return not {"copy", "dtype"}.isdisjoint(call.kwargs) or any(
            map(terms.names_type, call.args)
        )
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
