"""Random changes to a correct loop. None knows whether it does harm: PyTorch decides that."""

import ast
import re

from generated.cast import Cast, block
from generated.operators import operators
from generated.trees import Position, expression, names, parse, positions, reads, replace, walk

BATCH = ("x", "y", "z")
_NOT_TENSORS = ("p", "_", "total")


class Mutator:
    """Each change returns whether it found a place."""

    def __init__(self, cast: Cast, trip: list[ast.stmt]) -> None:
        self.cast, self.choices, self.trip = cast, cast.choices, trip
        self.root = ast.Module(trip, [])

    def mutate(self) -> None:
        for _ in range(8):
            if self.choices.among(_CHANGES)(self):
                return

    def _statement(self, pattern: str) -> Position | None:
        found = [
            (within, index)
            for within, index in positions(self.trip)
            if re.search(pattern, ast.unparse(within[index]).partition("\n")[0])
        ]
        return self.choices.among(found) if found else None

    def _gap(self) -> tuple[list[ast.stmt], int, list[str]]:
        """A place after some statement, and the tensors assigned before it."""
        places = [
            (b, i) for b, i in positions(self.trip) if "p" not in names([b[i]]) or b is self.trip
        ]
        count = self.choices.below(len(places))
        assigned = [b[i] for b, i in places[: count + 1] if isinstance(b[i], ast.Assign)]
        within, index = places[count]
        return within, index + 1, [n for n in names(assigned, ast.Store) if n not in _NOT_TENSORS]

    def _uses(self) -> list[ast.Name]:
        tensors = set(names(self.trip, ast.Store)) - set(_NOT_TENSORS)
        values = [n.value for n in walk(self.trip) if isinstance(n, ast.Assign)]
        return [n for n in walk(values) if isinstance(n, ast.Name) and n.id in tensors]

    def _calls(self) -> list[ast.Call]:
        calls = (n for n in walk(self.trip) if isinstance(n, ast.Call))
        return [call for call in calls if ast.unparse(call.func) in self.cast.networks]

    def drop_cut(self) -> bool:
        cuts = [
            n for n in walk(self.trip)
            if isinstance(n, ast.Call | ast.Attribute)
            and ast.unparse(n).endswith((".detach()", ".data"))
        ]  # fmt: skip
        if cuts:
            cut = self.choices.among(cuts)
            replace(self.root, cut, getattr(cut, "func", cut).value)
        elif place := self._statement("no_grad"):
            within, index = place
            within[index : index + 1] = within[index].body
        return bool(cuts or place)

    def add_cut(self) -> bool:
        use = self.choices.among(self._uses() + self._calls() or [None])
        if use:
            form = self.choices.pick("{}.detach()", "{}.detach()", "{}.data", "{}.clone()")
            replace(self.root, use, expression(form.format(ast.unparse(use))))
        return bool(use)

    def add_operator(self) -> bool:
        if use := self.choices.among(self._uses() + self._calls() or [None]):
            form = self.choices.among(operators())
            replace(self.root, use, expression(form.replace("@", ast.unparse(use))))
        return bool(use)

    def checkpoint(self) -> bool:
        if calls := self._calls():
            call = self.choices.among(calls)
            call.func, call.args = expression("checkpoint"), [call.func, *call.args]
            is_reentrant = ast.Constant(self.choices.chance(30))
            call.keywords = [ast.keyword("use_reentrant", is_reentrant)]
        return bool(calls)

    def autocast(self) -> bool:
        calls = self._calls()
        places = [(b, i) for b, i in positions(self.trip) if getattr(b[i], "value", None) in calls]
        for within, index in [place for place in places if self.choices.chance(80)]:
            within[index].value = expression(f"{ast.unparse(within[index].value)}.float()")
            within[index] = _around("with torch.autocast('cpu'):", [within[index]])
        return bool(places)

    def scale_gradients(self) -> bool:
        text = ast.unparse(self.root)
        if not self.cast.optimizers or "scaler" in text or "update(" in text:
            return False
        self.cast.prepare("scaler = torch.amp.GradScaler('cpu', init_scale=4.0)")
        text = re.sub(r"(\w+)\.backward\(", r"scaler.scale(\1).backward(", text)
        self.trip[:] = parse(re.sub(r"(\w+)\.step\(\)", r"scaler.step(\1); scaler.update()", text))
        return True

    def add_no_grad(self) -> bool:
        if place := self._statement(r"^\w+ = "):
            within, index = place
            within[index] = _around("with torch.no_grad():", [within[index]])
        return bool(place)

    def toggle_retain(self) -> bool:
        if place := self._statement(r"\.backward\("):
            within, index = place
            call = within[index].value
            retain = ast.keyword("retain_graph", ast.Constant(True))
            call.keywords = [] if call.keywords else [retain]
        return bool(place)

    def call_forward(self) -> bool:
        if calls := self._calls():
            call = self.choices.among(calls)
            call.func = ast.Attribute(call.func, "forward", ast.Load())
        return bool(calls)

    def reuse_output(self) -> bool:
        """Read an earlier output of a network instead of running it again."""
        earlier: dict[str, str] = {}
        options, calls = [], self._calls()
        for within, index in positions(self.trip):
            if isinstance(statement := within[index], ast.Assign):
                inside = [n for n in ast.walk(statement) if n in calls]
                options += [(n, earlier[n.func.id]) for n in inside if n.func.id in earlier]
                if statement.value in calls:
                    earlier[statement.value.func.id] = ast.unparse(statement.targets[0])
        if options:
            call, name = self.choices.among(options)
            replace(self.root, call, expression(name))
        return bool(options)

    def hoist(self) -> bool:
        """Take a forward pass out of its loop."""
        if place := self._statement(r"^for _ in"):
            within, index = place
            body = within[index].body
            if len(body) > 1:
                within.insert(index, body.pop(0))
            return True
        calls = self._calls()
        for statement in self.trip:
            is_forward = isinstance(statement, ast.Assign) and statement.value in calls
            if is_forward and set(names(statement.value.args)) <= set(BATCH):
                self.trip.remove(statement)
                statement.value.args = [expression("torch.randn(4, 3)")]
                self.cast.prepare(ast.unparse(statement))
                return True
        return False

    def repeat(self) -> bool:
        return self._enclose("for _ in range(2):", r"zero_grad|backward|update\(|loss = ")

    def branch(self) -> bool:
        test = self.choices.pick(
            "step % 2 == 0", "step > 0", "step % 3 == 1", "step < 3", "enabled"
        )
        if test == "enabled" and not any(s.startswith("enabled") for s in self.cast.setup):
            self.cast.prepare(f"enabled = {self.choices.pick(True, False)}")
        return self._enclose(f"if {test}:", r"^[\w.]+\(")

    def _enclose(self, header: str, first: str) -> bool:
        if not (place := self._statement(first)):
            return False
        within, start = place
        end = start + 1 + self.choices.below(4)
        inside = set(walk(within[start:end]))
        outside = [n for n in walk(self.trip) if n not in inside and isinstance(n, ast.Name)]
        if header.startswith("if") and set(names(inside, ast.Store)) & {n.id for n in outside}:
            return False  # a name might stay unbound
        within[start:end] = [_around(header, within[start:end])]
        return True

    def skip_rest(self) -> bool:
        leave = self.choices.pick("if step % 3 == 1: continue", "if step == 4: break")
        index = 1 + self.choices.below(len(self.trip))
        self.trip[index:index] = parse(leave)
        return True

    def move(self) -> bool:
        if not (place := self._statement(r"^[\w.]+\(")):
            return False
        within, index = place
        statement = within.pop(index)
        needed = set(reads(statement))
        makers = [i + 1 for i in range(index) if needed & set(names([within[i]], ast.Store))]
        first = max(makers, default=0)
        within.insert(first + self.choices.below(len(within) - first + 1), statement)
        return True

    def forwards_first(self) -> bool:
        """Compute every loss, and only then update."""
        updates = [s for s in self.trip if re.match(r"[\w.]+\(", ast.unparse(s))]
        self.trip[:] = [*(s for s in self.trip if s not in updates), *updates]
        return len(self.cast.optimizers) > 1

    def step_early(self) -> bool:
        if not self.cast.optimizers or not (place := self._statement(r"\.backward\(")):
            return False
        within, index = place
        optimizer = self.choices.among(self.cast.optimizers)
        last = [s for s in within[index:] if ast.unparse(s) == f"{optimizer}.step()"]
        if last and self.choices.chance(50):
            within.remove(last[0])
        within[index:index] = parse(f"{optimizer}.step()")
        return True

    def drop(self) -> bool:
        place = self._statement(r"zero_grad|\.step\(|^hidden = (hidden|torch)|^fake = ")
        if not place or len(place[0]) == 1:
            return False
        within, index = place
        earlier = names(self.trip[: self.trip.index(within[index])]) if within is self.trip else []
        if ast.unparse(within[index]).startswith("fake") and "fake" not in earlier:
            return False
        del within[index]
        return True

    def add_call(self) -> bool:
        within, index, tensors = self._gap()
        network = self.choices.among(self.cast.networks)
        options = [
            f"{network}.zero_grad()",
            f"nn.utils.clip_grad_norm_({network}.parameters(), 1.0)",
            f"for p in {network}.parameters(): p.data.clamp_(-0.5, 0.5)",
            f"with torch.no_grad():\n for p in {network}.parameters(): p.mul_(0.99)",
            *(
                f"{name}.{call}()"
                for name in self.cast.optimizers
                for call in ("step", "zero_grad")
            ),
            *(f"{name}.backward()" for name in tensors if name.endswith("loss")),
        ]
        within[index:index] = parse(self.choices.among(options))
        return True

    def freeze(self) -> bool:
        network = self.choices.among(self.cast.networks)
        start = self.choices.below(len(self.trip))
        end = start + 1 + self.choices.below(len(self.trip) - start)
        if self.choices.chance(85):
            self.trip[end:end] = parse(*self.cast.trainable(network, True))
        self.trip[start:start] = parse(*self.cast.trainable(network, False))
        return True

    def write_in_place(self) -> bool:
        within, index, tensors = self._gap()
        name = self.choices.among([*tensors[-3:], *tensors[-1:], self.choices.among(BATCH)])
        forms = ["{} += 0.1", "{} /= 2", "{}.mul_(0.5)", "{} = {} * 0.5"]
        if not name.endswith("loss"):
            forms += ["{}[0] = 0.0", "{}.clamp_(-1, 1)", "{} = F.relu({}, inplace=True)"]
        within[index:index] = parse(self.choices.among(forms).replace("{}", name))
        return True

    def carry(self) -> bool:
        """Let a loss read something from the trip before."""
        if not (place := self._statement(r"^\w*loss = ")) or "previous" in names(self.trip):
            return False
        within, index = place
        loss = ast.unparse(within[index].targets[0])
        kept = self.choices.among(
            [n for n in names(within[: index + 1], ast.Store) if n not in _NOT_TENSORS]
        )
        self.cast.prepare("previous = torch.zeros(())")
        term = self.choices.pick("previous.mean()", "0.1 * (previous ** 2).mean()")
        within[index + 1 : index + 1] = parse(f"{loss} = {loss} + {term}")
        within += parse(f"previous = {kept}{self.choices.pick('', '.detach()')}")
        return True

    def slip_in_loss(self) -> bool:
        """A mistake in the use of a loss, or its correct twin."""
        if not (place := self._statement(r"^\w*loss = ")):
            return False
        within, index = place
        form = self.choices.pick(
            "{}.numpy()", "{}.detach().numpy()", "{}.data[0]",
            "{}.view(1).data[0]", "{} = {} * torch.ones(4, 3)",
            "{}.backward(retain_variables=True)", "with torch.no_grad(): {} = {} * 2",
            "{} = {} + torch.autograd.grad({}, {net}.parameters(), retain_graph=True)[0].norm()",
            "{} = {} + {net}(x).argmax(1).float().mean()",
        )  # fmt: skip
        network, loss = self.choices.among(self.cast.networks), within[index].targets[0]
        text = form.replace("{net}", network).replace("{}", ast.unparse(loss))
        within[index + 1 : index + 1] = parse(text)
        return True

    def slip_in_weights(self) -> bool:
        within, index, _ = self._gap()
        network = self.choices.among(self.cast.networks)
        form = self.choices.pick(
            "for p in {}.parameters(): p.mul_(0.99)",
            "{}.requires_grad = False",
            "{}.extra = nn.Linear(3, 3)",
            "torch.optim.SGD([torch.ones(3, requires_grad=True) * 2], lr=0.1)",
            "{}.eval()\nfor _ in range(2): {}(x).sum().item()\n{}.train()",
        )
        within[index:index] = parse(form.replace("{}", network))
        return True

    def renew_network(self) -> bool:
        """Make it a second time, so that its optimizer holds the old one's weights."""
        start = f"{self.choices.among(self.cast.networks)} = "
        made = [line for line in self.cast.setup if line.startswith(start)]
        self.cast.setup += made[:1]
        return bool(made)

    def drop_backward(self) -> bool:
        if (place := self._statement(r"\.backward\(")) and len(place[0]) > 1:
            del place[0][place[1]]
        return bool(place)

    def log(self) -> bool:
        if not (place := self._statement(r"^\w*loss = ")):
            return False
        within, index = place
        value = ast.unparse(within[index].targets[0]) + self.choices.pick("", "", ".item()")
        start, line = self.choices.pick(
            ("total = 0.0", "total += {}"), ("history = []", "history.append({})")
        )
        self.cast.prepare(start)
        within += parse(line.format(value))
        return True


def _around(header: str, body: list[ast.stmt]) -> ast.stmt:
    (statement,) = parse(*block(header, ["pass"]))
    statement.body = body
    return statement


_CHANGES = (
    *[Mutator.drop_cut] * 7,
    *[Mutator.toggle_retain, Mutator.write_in_place, Mutator.hoist] * 3,
    *[Mutator.reuse_output, Mutator.repeat, Mutator.move, Mutator.add_call, Mutator.drop] * 2,
    *[Mutator.branch, Mutator.carry, Mutator.step_early] * 2,
    *[Mutator.forwards_first] * 4,
    *[Mutator.add_operator] * 8,
    *[Mutator.checkpoint, Mutator.autocast, Mutator.scale_gradients] * 2,
    Mutator.add_cut,
    Mutator.add_no_grad,
    Mutator.call_forward,
    Mutator.skip_rest,
    Mutator.freeze,
    Mutator.log,
    Mutator.renew_network,
    *[Mutator.slip_in_loss, Mutator.slip_in_weights] * 2,
    Mutator.drop_backward,
)
