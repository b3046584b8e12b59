"""Programs that look like a rule's fault, and are not."""

import pytest
from rules.programs import error_of, program

import gradfix
from gradfix._rules.catalog import NAMES

NEAR_MISSES = {
    "missing-detach": {
        "an optimizer of unknown class takes weights by keyword too": """
            import unseen
            both = unseen.build(D.parameters(), backbone=G.parameters())
            for x in batches:
                opt_g.zero_grad()
                G(x).mean().backward()
                opt_g.step()
                both.zero_grad()
                D(G(x)).mean().backward()
                both.step()
            """,
        "the critic's update is off in eval mode": """
            D.eval()
            for x in batches:
                fake = G(z)
                if D.training:
                    opt_d.zero_grad()
                    D(fake).mean().backward()
                    opt_d.step()
                opt_g.zero_grad()
                (-D(fake).mean()).backward()
                opt_g.step()
            """,
        "both optimizers take the gradients": """
            for x in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                D(G(z)).mean().backward()
                opt_d.step()
                opt_g.step()
            """,
        "an adapter is put inside an untrained network": """
            backbone, adapter = nn.Sequential(nn.Linear(4, 4)), nn.Linear(4, 4)
            backbone._modules["0"] = adapter
            tuner = torch.optim.SGD([*adapter.parameters(), *D.parameters()], lr=0.1)
            for x in batches:
                tuner.zero_grad()
                D(backbone(x)).mean().backward()
                tuner.step()
            """,
        "one optimizer holds both networks": """
            opt_all = torch.optim.SGD([*G.parameters(), *D.parameters()], lr=0.1)
            for x in batches:
                opt_all.zero_grad()
                D(G(x)).mean().backward()
                opt_all.step()
            """,
        "the update of the generator": """
            for x in batches:
                opt_d.zero_grad()
                D(x).mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "the gradients are read": """
            for x in batches:
                opt_d.zero_grad()
                D(G(z)).mean().backward()
                opt_d.step()
                print([p.grad.norm() for p in G.parameters()])
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "a hand-written update": """
            for x in batches:
                G.zero_grad()
                opt_d.zero_grad()
                D(G(z)).mean().backward()
                opt_d.step()
                for p in G.parameters():
                    p.data -= 0.1 * p.grad
            """,
        "a hook sees the gradient": """
            for x in batches:
                fake = G(z)
                fake.register_hook(print)
                opt_d.zero_grad()
                D(fake).mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "autograd.grad asks for the input": """
            for x in batches:
                fake = G(z)
                (slope,) = torch.autograd.grad(D(fake).sum(), fake, create_graph=True)
                opt_d.zero_grad()
                slope.norm().backward(inputs=list(D.parameters()))
                opt_d.step()
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "the input has no graph": """
            for x in batches:
                with torch.no_grad():
                    fake = G(z)
                opt_d.zero_grad()
                D(fake).mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "the producer is frozen": """
            for x in batches:
                G.requires_grad_(False)
                opt_d.zero_grad()
                D(G(z)).mean().backward()
                opt_d.step()
                G.requires_grad_(True)
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "unseen code gets the producer": """
            import unseen
            for x in batches:
                opt_d.zero_grad()
                D(G(z)).mean().backward()
                opt_d.step()
                unseen.update(G)
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "an unseen caller may step the producer": """
            def update(x):
                opt_d.zero_grad()
                D(G(x)).mean().backward()
                opt_d.step()
            """,
    },
    "forward-outside-loop": {
        "gradients only accumulate": """
            fake = G(z)
            for x in batches:
                F.mse_loss(fake, x).backward(retain_graph=True)
            opt_g.step()
            """,
        "the value is refreshed": """
            fake = G(z)
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(fake, x).backward()
                opt_g.step()
                fake = G(z)
            """,
        "the loop is left": """
            fake = G(z)
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(fake, x).backward()
                opt_g.step()
                break
            """,
        "the loop steps another network": """
            fake = G(z).detach()
            for x in batches:
                opt_d.zero_grad()
                D(fake).mean().backward()
                opt_d.step()
            """,
        "an optimised leaf": """
            code = torch.randn(8, 4, requires_grad=True)
            opt_z = torch.optim.SGD([code], lr=0.1)
            for x in batches:
                opt_z.zero_grad()
                F.mse_loss(G(code), x).backward()
                opt_z.step()
            """,
        "a constant target": """
            with torch.no_grad():
                target = G(z)
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(G(x), target).backward()
                opt_g.step()
            """,
    },
    "stale-output": {
        "two methods build a term anew before it is used again": """
            class Trainer:
                def forward(self):
                    self.codes = D(G(z))

                def score(self):
                    self.term = self.codes.pow(2).mean()

                def update(self, optimizer):
                    self.forward()
                    self.score()
                    optimizer.zero_grad()
                    self.term.backward()
                    optimizer.step()

            trainer = Trainer()
            for x in batches:
                trainer.update(opt_g)
                trainer.update(opt_d)
            """,
        "it serves as a constant": """
            for x in batches:
                score = D(x)
                opt_d.zero_grad()
                score.mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                (G(x) * score.detach()).mean().backward()
                opt_g.step()
            """,
        "it only picks rows": """
            for x in batches:
                score = D(x)
                opt_d.zero_grad()
                score.mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                G(x)[score > 0].sum().backward()
                opt_g.step()
            """,
        "it is only printed": """
            for x in batches:
                score = D(x)
                opt_d.zero_grad()
                score.mean().backward()
                opt_d.step()
                print(score.mean())
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "its graph is intact": """
            for x in batches:
                fake = G(z)
                opt_d.zero_grad()
                D(fake.detach()).mean().backward()
                opt_d.step()
                opt_g.zero_grad()
                D(fake).mean().backward()
                opt_g.step()
            """,
        "it is computed again": """
            for x in batches:
                score = D(x)
                opt_d.zero_grad()
                score.mean().backward()
                opt_d.step()
                score = D(G(z))
                opt_g.zero_grad()
                score.mean().backward()
                opt_g.step()
            """,
    },
    "needless-retain-graph": {
        "a second loss": """
            y = G(z)
            y.sum().backward(retain_graph=True)
            y.mean().backward()
            """,
        "a later autograd.grad": """
            y = G(z).sum()
            y.backward(retain_graph=True)
            torch.autograd.grad(y, list(G.parameters()))
            """,
        "another trip": """
            y = G(z)
            for x in batches:
                (y * x).sum().backward(retain_graph=True)
            """,
        "under a condition": """
            y = G(z)
            y.sum().backward(retain_graph=True)
            if z.sum() > 0:
                y.mean().backward()
            """,
        "in a handler": """
            y = G(z)
            try:
                y.sum().backward(retain_graph=True)
                print(1 / int(z.sum()))
            except ZeroDivisionError:
                y.mean().backward()
            """,
        "in the caller": """
            def first():
                y = G(z)
                y.sum().backward(retain_graph=True)
                return y
            first().mean().backward()
            """,
        "after a yield": """
            def outputs():
                y = G(z)
                y.sum().backward(retain_graph=True)
                yield y
            for y in outputs():
                y.mean().backward()
            """,
        "through a field": """
            class Trainer:
                def first(self):
                    self.y = G(z)
                    self.y.sum().backward(retain_graph=True)
                def second(self):
                    self.y.mean().backward()
            """,
        "it comes from an unseen caller": """
            def update(loss):
                loss.backward(retain_graph=True)
                opt_g.step()
            """,
        "it goes to an unseen caller": """
            def first(x):
                y = G(x)
                y.sum().backward(retain_graph=True)
                return y
            """,
        "it goes to unseen code": """
            import unseen
            y = G(z)
            y.sum().backward(retain_graph=True)
            unseen.finish(y)
            """,
        "beside create_graph": """
            G(z).sum().backward(retain_graph=True, create_graph=True)
            """,
        "the flag is no literal": """
            keep = bool(z.sum() > 0)
            G(z).sum().backward(retain_graph=keep)
            """,
    },
    "direct-forward-call": {
        "a class": """
            nn.Sequential.forward(G, z)
            """,
        "super": """
            class Net(nn.Linear):
                def forward(self, x):
                    return super().forward(x).relu()
            Net(4, 4)(z)
            """,
        "an autograd function": """
            class Twice(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    return x * 2
            Twice().forward(None, z)
            """,
        "no module": """
            class Rover:
                def forward(self, distance):
                    return distance
            model = Rover()
            model.forward(3)
            """,
        "its own __call__": """
            class Net(nn.Linear):
                def __call__(self, x):
                    return self.forward(x) + 1
            Net(4, 4).forward(z)
            """,
        "its own forward": """
            class Net(nn.Module):
                def forward(self, x, again=True):
                    return self.forward(x, False) if again else x
            Net()(z)
            """,
        "its own hook": """
            G.register_forward_hook(lambda module, args, out: G.forward(out))
            G(z)
            """,
        "anything from an unseen caller": """
            def advance(cursor):
                cursor.forward(1)
            """,
    },
    "early-step": {
        "one optimizer steps twice with no clear, after a forward pass each": """
            for x in batches:
                opt_d.zero_grad()
                D(x).mean().backward()
                opt_d.step()
                D(z).mean().backward()
                opt_d.step()
            """,
        "the clip and the step use the gradients of the last batch": """
            for x in batches:
                nn.utils.clip_grad_norm_(D.parameters(), 1.0)
                opt_d.step()
                opt_d.zero_grad()
                D(x).mean().backward()
            """,
        "what steps is an average of the weights": """
            import unseen
            average = unseen.find("average")(G.parameters())
            for x in batches:
                loss = G(x).mean()
                average.step(G.parameters())
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            """,
        "an update by hand that finds no gradient": """
            for x in batches:
                loss = D(x).mean()
                D.zero_grad()
                with torch.no_grad():
                    for p in D.parameters():
                        if p.grad is not None:
                            p -= 0.1 * p.grad
                loss.backward()
            """,
        "the step follows both passes": """
            for x in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                a, b = G(x).sum(), D(x).sum()
                a.backward()
                b.backward()
                opt_g.step()
                opt_d.step()
            """,
        "it steps another network": """
            for x in batches:
                later = G(x).sum()
                opt_d.zero_grad()
                D(x).sum().backward()
                opt_d.step()
                opt_g.zero_grad()
                later.backward()
                opt_g.step()
            """,
        "the step has no gradients": """
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum()
                opt_g.step()
                loss.backward()
                opt_g.step()
            """,
        "the weight is not saved": """
            head = nn.Linear(4, 1)
            opt_h = torch.optim.SGD(head.parameters(), lr=0.1)
            for x in batches:
                a, b = head(x).sum(), head(x).mean()
                opt_h.zero_grad()
                a.backward()
                opt_h.step()
                opt_h.zero_grad()
                b.backward()
                opt_h.step()
            """,
    },
    "carried-state": {
        "nothing steps in eval mode": """
            G.eval()
            h = z
            for x in batches:
                h = G(h + x)
                opt_g.zero_grad()
                h.mean().backward(retain_graph=True)
                if G.training:
                    opt_g.step()
            """,
        "the mode is the same under no_grad": """
            h = z
            for x in batches:
                h = G(h + x)
                if G.training:
                    opt_g.zero_grad()
                    h.mean().backward()
                    opt_g.step()
                with torch.no_grad():
                    if G.training:
                        h = h.clamp(-1, 1)
            """,
        "it is cut": """
            h = z
            for x in batches:
                h = G(h.detach() + x)
                opt_g.zero_grad()
                h.sum().backward()
                opt_g.step()
            """,
        "it is cut in place": """
            h = z
            for x in batches:
                h = G(h + x).tanh()
                opt_g.zero_grad()
                h.sum().backward()
                opt_g.step()
                h.detach_()
            """,
        "it starts afresh": """
            for x in batches:
                h = z
                for _ in range(3):
                    h = G(h + x)
                opt_g.zero_grad()
                h.sum().backward()
                opt_g.step()
            """,
        "one loss spans the loop": """
            h = z
            for x in batches:
                h = G(h + x)
            opt_g.zero_grad()
            h.sum().backward()
            opt_g.step()
            """,
        "no step lies between": """
            h = z
            for x in batches:
                h = G(h + x)
                h.sum().backward(retain_graph=True)
            opt_g.step()
            """,
    },
    "shared-graph": {
        "the losses are added": """
            for x in batches:
                y = G(x)
                opt_g.zero_grad()
                (y.sum() + y.norm()).backward()
                opt_g.step()
            """,
        "each has its own forward": """
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                G(x).norm().backward()
                opt_g.step()
            """,
        "the shared part saves nothing": """
            w = torch.ones(4, requires_grad=True)
            y = w + 1
            y.sum().backward()
            y.norm().backward()
            """,
        "the branches exclude each other": """
            for x in batches:
                opt_g.zero_grad()
                y = G(x)
                large = x.sum().item() > 0
                if large:
                    y.sum().backward()
                if not large:
                    y.norm().backward()
                opt_g.step()
            """,
    },
    "inplace-on-saved": {
        "the output is not saved": """
            for x in batches:
                y = G(x)
                y += x
                opt_g.zero_grad()
                y.sum().backward()
                opt_g.step()
            """,
        "an in-place layer on a fresh sum": """
            for x in batches:
                opt_g.zero_grad()
                F.relu(G(x) + x, inplace=True).sum().backward()
                opt_g.step()
            """,
        "the write follows the backward": """
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(G(x), z).backward()
                opt_g.step()
                z.fill_(1)
            """,
        "the write goes to a clone": """
            for x in batches:
                y = G(x).exp().clone()
                y[0] = 0
                opt_g.zero_grad()
                y.sum().backward()
                opt_g.step()
            """,
        "the name holds a number": """
            for x in batches:
                scale = 2
                loss = G(x).sum() * scale
                scale += 1
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
            """,
    },
    "uncalled-method": {
        "it is called later": """
            clear = opt_g.zero_grad
            for x in batches:
                clear()
                G(x).sum().backward()
                opt_g.step()
            """,
        "it is handed on": """
            import atexit as hooks
            hooks.unregister(opt_g.zero_grad)
            G(z).sum().backward()
            """,
        "it is no tensor": """
            class Order:
                item = 3
            total = 1 + Order().item
            G(z).sum().backward()
            """,
        "anything from an unseen caller": """
            def show(order):
                G(z).sum().backward()
                return 1 + order.item
            """,
    },
    "gradient-leak": {
        "several batches for one step": """
            for i, x in enumerate(batches):
                G(x).sum().backward()
                if i % 2 == 1:
                    opt_g.step()
                    opt_g.zero_grad()
            """,
        "several tasks for one trunk": """
            for x in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                D(G(x)).sum().backward()
                G(x).norm().backward()
                opt_g.step()
                opt_d.step()
            """,
        "cleared through the module": """
            for x in batches:
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
                D.zero_grad()
                D(x).sum().backward()
                opt_d.step()
            """,
        "cleared by hand": """
            for x in batches:
                G(x).sum().backward()
                opt_g.step()
                for p in G.parameters():
                    p.grad = None
            """,
        "the gradients are edited": """
            for x in batches:
                G(x).sum().backward()
                opt_g.step()
                for p in G.parameters():
                    p.grad.mul_(0.9)
            """,
        "a gradient reversal": """
            class Reverse(torch.autograd.Function):
                @staticmethod
                def forward(ctx, x):
                    return x.clone()
                @staticmethod
                def backward(ctx, slope):
                    return -slope
            for x in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                D(Reverse.apply(G(x))).sum().backward()
                opt_g.step()
                D(x).sum().backward()
                opt_d.step()
            """,
        "unseen code gets the optimizer": """
            import unseen
            for x in batches:
                unseen.prepare(opt_g)
                G(x).sum().backward()
                opt_g.step()
            """,
        "an unseen caller may clear": """
            def update(x):
                G(x).sum().backward()
                opt_g.step()
            """,
    },
    "cut-gradient": {
        "an advantage weighs what an unseen caller gives": """
            def update(log_probs, batch, rewards):
                advantage = (rewards - D(batch)).detach()
                opt_d.zero_grad()
                (log_probs * advantage).mean().backward()
                opt_d.step()
            """,
        "a residual network adds its detached input": """
            class Residual(nn.Module):
                def forward(self, x):
                    return x + D(x)

            for x in batches:
                opt_g.zero_grad()
                opt_d.zero_grad()
                fake = G(z)
                (fake - x).abs().mean().backward()
                Residual()(fake.detach()).mean().backward()
                opt_d.step()
                opt_g.step()
            """,
        "a target": """
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(G(x), G(z).detach()).backward()
                opt_g.step()
            """,
        "a baseline": """
            for x in batches:
                y = G(x)
                opt_g.zero_grad()
                (y * (x - y.mean().item())).sum().backward()
                opt_g.step()
            """,
        "a straight-through estimator": """
            for x in batches:
                y = G(x)
                opt_g.zero_grad()
                (y + (y.round() - y).detach()).norm().backward()
                opt_g.step()
            """,
        "a cut under a condition": """
            for x in batches:
                extra = G(z).norm()
                if x.sum() > 0:
                    extra = extra.detach()
                opt_g.zero_grad()
                (G(x).sum() + extra).backward()
                opt_g.step()
            """,
        "through NumPy": """
            for x in batches:
                extra = torch.from_numpy(G(z).detach().numpy()).sum()
                opt_g.zero_grad()
                (G(x).sum() + extra).backward()
                opt_g.step()
            """,
        "an operation with no gradient": """
            for x in batches:
                y = G(x)
                opt_g.zero_grad()
                (y.sum() + (y > 0).float().sum()).backward()
                opt_g.step()
            """,
    },
    "graph-hoarding": {
        "the total is the loss": """
            total = 0
            for x in batches:
                total += G(x).sum()
            opt_g.zero_grad()
            total.backward()
            opt_g.step()
            """,
        "the list is the loss": """
            losses = []
            for x in batches:
                losses.append(G(x).sum())
            opt_g.zero_grad()
            torch.stack(losses).sum().backward()
            opt_g.step()
            """,
        "only numbers are kept": """
            total = 0
            for x in batches:
                loss = G(x).sum()
                opt_g.zero_grad()
                loss.backward()
                opt_g.step()
                total += loss.item()
            """,
        "there is no graph": """
            total = 0
            for x in batches:
                with torch.no_grad():
                    total += G(x).sum()
                opt_g.zero_grad()
                D(G(z)).mean().backward()
                opt_g.step()
            """,
        "it goes to unseen code": """
            import unseen
            total = 0
            for x in batches:
                total += G(x).sum()
                opt_d.zero_grad()
                D(x).sum().backward()
                opt_d.step()
            unseen.finish(total)
            """,
        "it goes to an unseen caller": """
            def objective():
                total = 0
                for x in batches:
                    total += G(x).sum()
                    opt_d.zero_grad()
                    D(x).sum().backward()
                    opt_d.step()
                return total
            """,
    },
    "inplace-on-leaf": {
        "through data": """
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                for p in G.parameters():
                    p.data.add_(p.grad, alpha=-0.1)
            """,
        "a frozen copy": """
            D.requires_grad_(False)
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
                for p in D.parameters():
                    p.mul_(0.9)
            """,
        "an initialiser": """
            nn.init.zeros_(G[0].weight)
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
            """,
    },
    "non-leaf-in-optimizer": {
        "the update makes a new leaf": """
            w = torch.randn(4, requires_grad=True)
            for x in batches:
                (x @ w).sum().backward()
                with torch.no_grad():
                    w = w - 0.1 * w.grad
                w.requires_grad_()
            """,
        "it asks for gradients last": """
            code = (z * 2).requires_grad_()
            search = torch.optim.SGD([code], lr=0.1)
            code.sum().backward()
            search.step()
            """,
        "a move to the CPU": """
            code = torch.ones(3, requires_grad=True).to('cpu')
            search = torch.optim.SGD([code], lr=0.1)
            code.sum().backward()
            search.step()
            """,
        "it retains its gradient": """
            code = torch.ones(3, requires_grad=True) + 2
            code.retain_grad()
            search = torch.optim.SGD([code], lr=0.1)
            code.sum().backward()
            search.step()
            """,
    },
    "undetached-export": {
        "under no_grad": """
            for x in batches:
                opt_g.zero_grad()
                out = G(x)
                with torch.no_grad():
                    print(out.numpy())
                out.sum().backward()
                opt_g.step()
            """,
        "indices": """
            for x in batches:
                opt_g.zero_grad()
                out = G(x)
                print(out.argmax(1).numpy())
                out.sum().backward()
                opt_g.step()
            """,
        "the program asks first": """
            def shown(t):
                if t.requires_grad:
                    t = t.detach()
                return t.numpy()
            for x in batches:
                opt_g.zero_grad()
                out = G(x)
                print(shown(out))
                out.sum().backward()
                opt_g.step()
            """,
    },
    "non-scalar-backward": {
        "one sample": """
            for x in batches:
                opt_g.zero_grad()
                G(torch.randn(1, 4)).sum(1).backward()
                opt_g.step()
            """,
        "reduced later": """
            for x in batches:
                opt_g.zero_grad()
                F.mse_loss(G(x), z, reduction='none').sum().backward()
                opt_g.step()
            """,
        "summed by Python": """
            for x in batches:
                opt_g.zero_grad()
                sum(G(z).sum(1)).backward()
                opt_g.step()
            """,
        "the reduction is set later": """
            criterion = nn.MSELoss(reduction='none')
            criterion.reduction = 'sum'
            for x in batches:
                opt_g.zero_grad()
                criterion(G(z), z).backward()
                opt_g.step()
            """,
    },
    "missing-graph": {
        "the program tests for the gradient": """
            image = torch.randn(8, 4)
            G(image).sum().backward()
            if image.grad is not None:
                print(image.grad.norm())
            """,
        "the activation's gradient is retained": """
            hidden = G(z)
            hidden.retain_grad()
            D(hidden).sum().backward()
            print(hidden.grad.norm())
            """,
        "only the backward call is under no_grad": """
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum()
                with torch.no_grad():
                    loss.backward()
                opt_g.step()
            """,
        "the flag is set afterwards": """
            x = torch.rand(8, 4)
            x.requires_grad = True
            print(torch.autograd.grad(G(x).sum(), x))
            """,
    },
    "lost-update": {
        "the new value is collected": """
            G(z).sum().backward()
            fast = []
            for p in G.parameters():
                p = p - 0.1 * p.grad
                fast.append(p)
            """,
        "gradients are set by hand": """
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum()
                for p in G.parameters():
                    p.grad = torch.ones_like(p)
                opt_g.step()
            """,
        "unseen code gets the loss": """
            import unseen
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum()
                unseen.descend(loss)
                opt_g.step()
            """,
        "the generator steps on every third batch": """
            for i, x in enumerate(batches):
                opt_g.zero_grad()
                G(x).sum().backward()
                if i % 3 == 0:
                    opt_g.step()
            """,
    },
    "untrained-weight": {
        "a layer replaced before the optimizer": """
            net = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
            net[1] = nn.Linear(4, 2)
            tuner = torch.optim.SGD(net.parameters(), lr=0.1)
            for x in batches:
                tuner.zero_grad()
                net(x).sum().backward()
                tuner.step()
            """,
        "a teacher hidden in a list": """
            class Pupil(nn.Module):
                def __init__(self, teacher):
                    super().__init__()
                    self.layer = nn.Linear(4, 4)
                    self.teacher = [teacher]
                def forward(self, x):
                    return self.teacher[0](self.layer(x))
            net = Pupil(D)
            tuner = torch.optim.SGD(net.parameters(), lr=0.1)
            for x in batches:
                tuner.zero_grad()
                net(x).sum().backward()
                tuner.step()
            """,
        "a fixed judge": """
            for x in batches:
                opt_g.zero_grad()
                D(G(x)).sum().backward()
                opt_g.step()
            """,
    },
    "ineffective-freeze": {
        "nothing steps those weights": """
            D.requires_grad = False
            for x in batches:
                opt_g.zero_grad()
                D(G(x)).sum().backward()
                opt_g.step()
            """,
        "a parameter's flag": """
            G[0].weight.requires_grad = False
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
            """,
    },
    "misplaced-clip": {
        "its result is logged": """
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
                print(nn.utils.clip_grad_norm_(G.parameters(), 10.0))
            """,
        "they are unscaled first": """
            scaler = torch.amp.GradScaler('cpu')
            for x in batches:
                opt_g.zero_grad()
                scaler.scale(G(x).sum()).backward()
                scaler.unscale_(opt_g)
                nn.utils.clip_grad_norm_(G.parameters(), 1.0)
                scaler.step(opt_g)
                scaler.update()
            """,
    },
    "missing-create-graph": {
        "it makes an adversarial input": """
            for x in batches:
                opt_g.zero_grad()
                x = x.clone().requires_grad_()
                (slope,) = torch.autograd.grad(G(x).sum(), x)
                G(x + 0.1 * slope.sign()).sum().backward()
                opt_g.step()
            """,
    },
    "missing-no-grad": {
        "it trains in eval mode": """
            G.eval()
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
            """,
        "its outputs go backward later": """
            G.eval()
            total = 0
            for x in batches:
                total = total + G(x).sum()
            total.backward()
            opt_g.step()
            """,
    },
    "removed-api": {
        "a total of one element": """
            loss = torch.zeros(1)
            loss = loss + G(z).sum()
            loss.backward()
            print(loss.data[0])
            """,
        "a loss with one dimension": """
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum().view(1)
                loss.backward()
                opt_g.step()
                print(loss.data[0])
            """,
        "labels that are floats": """
            for x in batches:
                opt_g.zero_grad()
                F.binary_cross_entropy_with_logits(G(x), torch.full((8, 4), 1.0)).backward()
                opt_g.step()
            """,
        "a dimension is added in place": """
            for x in batches:
                opt_g.zero_grad()
                G(x).sum().backward()
                opt_g.step()
                mean = x.mean()
                mean.unsqueeze_(0)
                print(mean[0])
            """,
        "a loss times an array": """
            import numpy as np
            for x in batches:
                opt_g.zero_grad()
                loss = G(x).sum()
                loss.backward()
                print((loss.detach() * np.ones(2))[0])
            """,
    },
}

# Faults that tempt the first rule, and belong to the second.
FAULTS_OF_ANOTHER_RULE = {
    ("forward-outside-loop", "shared-graph"): """
        fake = G(z)
        for x in batches:
            F.mse_loss(fake, x).backward()
        opt_g.step()
        """,
    ("forward-outside-loop", "missing-detach"): """
        fake = G(z)
        for x in batches:
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
        """,
    ("shared-graph", "missing-detach"): """
        for x in batches:
            fake = G(z)
            opt_d.zero_grad()
            D(fake).mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            D(fake).mean().backward()
            opt_g.step()
        """,
    ("shared-graph", "stale-output"): """
        for x in batches:
            fake = G(z)
            score = D(fake.detach())
            opt_d.zero_grad()
            score.mean().backward()
            opt_d.step()
            opt_g.zero_grad()
            (-score.mean()).backward()
            opt_g.step()
        """,
    ("carried-state", "shared-graph"): """
        h = z
        for x in batches:
            h = G(h + x)
            h.sum().backward()
        opt_g.step()
        """,
}


def test_every_rule_has_near_misses():
    assert set(NEAR_MISSES) == set(NAMES.values())


@pytest.mark.parametrize(
    ("rule", "reason"), [(rule, reason) for rule, table in NEAR_MISSES.items() for reason in table]
)
def test_near_miss(rule, reason):
    source = program(NEAR_MISSES[rule][reason])
    if "import unseen" not in source:
        assert error_of(source) is None
    result = gradfix.check_source(source, select=rule, unsafe_fixes=True)
    assert [f"{f.line}: {f.message}" for f in result.findings] == []
    assert result.changes == ()


@pytest.mark.parametrize(("tempted", "owner"), FAULTS_OF_ANOTHER_RULE)
def test_fault_of_another_rule(tempted, owner):
    source = program(FAULTS_OF_ANOTHER_RULE[tempted, owner])
    assert error_of(source) is not None
    rules = {finding.rule for finding in gradfix.check_source(source).findings}
    assert owner in rules
    assert tempted not in rules
