"""The same program with misleading names, and with a part of it out of sight."""

import ast
import builtins
import random
from typing import NamedTuple

from generated.layouts import rename
from generated.trees import expression, names, parse, walk

_NAMES = """
labels targets real_images batch noise fixed_noise fake loss_value weight alpha lr args config
log_metrics save_image accuracy print_summary plot_curve to_numpy detach_state repackage freeze
unfreeze set_requires_grad weights_init reset_grads step_fn update_ema netG netD critic encoder
teacher_model optimizer opt_d optim_G scheduler grad_scaler accelerator writer meter loader
dataset total_loss history criterion reverse_gradient hook params mask rewards index device
generator discriminator evaluate train_loader logits features seed
"""
MISLEADING = _NAMES.split()
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


class Disguise(NamedTuple):
    source: str
    vendor: str = ""  # the module of that name, which gradfix is not shown


def misleading(source: str) -> Disguise:
    return Disguise(rename(source, random.Random(source).sample(MISLEADING, len(MISLEADING))))


def hidden(source: str) -> Disguise:
    """One class, one helper or one call moves to a library. Half of the time, names mislead too."""
    chance = random.Random(source)
    tree = ast.parse(misleading(source).source if chance.random() < 0.5 else source)
    imports = [s for s in tree.body if isinstance(s, ast.Import | ast.ImportFrom)]
    definitions = [s for s in tree.body if isinstance(s, _DEFINITIONS) and s is not tree.body[-2]]
    vendor = [ast.unparse(statement) for statement in (*imports, *definitions)]
    if definitions and chance.random() < 0.5:
        gone = chance.choice(definitions)
        tree.body[tree.body.index(gone)] = parse(f"from vendor import {gone.name}")[0]
        return Disguise(ast.unparse(tree) + "\n", "\n".join(vendor))
    shared = {*dir(builtins), *(s.name for s in definitions)}
    shared.update(alias.asname or alias.name for s in imports for alias in s.names)
    movable = [
        statement
        for statement in walk(tree.body[len(imports) : -1] if _is_called(tree) else tree.body)
        if isinstance(statement, ast.Assign | ast.Expr) and isinstance(statement.value, ast.Call)
        if "super" not in names([statement])
    ]
    statement, name = chance.choice(movable), chance.choice(MISLEADING)
    free = set(names([statement.value], ast.Load)) - set(names([statement.value], ast.Store))
    call = f"{name}_of({', '.join(sorted(free - shared))})"
    vendor.append(f"def {call}: return {ast.unparse(statement.value)}")
    statement.value = expression(f"vendor.{call}")
    return Disguise(f"import vendor\n{ast.unparse(tree)}\n", "\n".join(vendor))


def _is_called(tree: ast.Module) -> bool:
    """Whether its last line only starts a function or a trainer."""
    return isinstance(tree.body[-1], ast.Expr)
