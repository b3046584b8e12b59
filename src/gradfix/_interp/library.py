"""How knowledge of an outside library plugs into the interpreter."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from gradfix._interp.machine import Machine
    from gradfix._interp.records import Call
    from gradfix._interp.values import Class, Function, Instance, Term, Value


class Library(Protocol):
    """Each hook may answer None: the interpreter then logs an operation that it does not know."""

    direct_methods: frozenset[str]  # for `direct_call`
    pure_methods: frozenset[str]  # they give the same result for the same arguments

    def owns(self, module: str) -> bool:
        """Whether this absolute import is the library, even if the project has such a folder."""

    def customary(self, name: str) -> str | None:
        """The dotted name that an excerpt without imports means by `name`."""

    def exports(self, module: str, name: str) -> bool:
        """Whether `from module import *` binds this name."""

    def has_members_alike(self, module: str) -> bool:
        """Whether it does not matter which of this module's members a name picks."""

    def keeps_choices(self, method: str) -> bool:
        """Whether this method is to be logged for each value that its receiver may have."""

    def is_state(self, attribute: str) -> bool:
        """Whether the library, not the program, decides what this attribute reads as."""

    def call(self, m: Machine, callee: Term, call: Call) -> Value | None: ...

    def method(self, m: Machine, receiver: Value, name: str, call: Call) -> Value | None: ...

    def watched_call(
        self, m: Machine, function: Function, call: Call, run: Callable[[], Value]
    ) -> Value: ...

    def suppose_trained(self, m: Machine, instance: Instance, call: Call) -> None: ...

    def side_call(
        self, m: Machine, function: Function, call: Call, run: Callable[[], Value]
    ) -> Value:
        """Make a call that is not watched: by `run`, or from what an earlier one has shown."""

    def may_steer(self, function: Function) -> bool:
        """Whether its own text shows that it may change what the library tracks."""

    def example_of(self, m: Machine, declared: Value, function: Function) -> Value | None:
        """What to take for an argument of this class, where the function's caller is not seen."""

    def stand_in(self, m: Machine, cls: Class, call: Call) -> Value | None:
        """What to go on with, where making an instance would not be worth its steps."""

    def construct(self, m: Machine, instance: Instance) -> None:
        """Prepare an instance before its `__init__` runs."""

    def inherited(self, m: Machine, instance: Instance, name: str) -> Value | None:
        """What a base class from the library gives the instance under this name."""

    def direct_call(self, m: Machine, receiver: Value, name: str, call: Call) -> Value:
        """Make a call of one of `direct_methods` that the source spells out."""

    def exposed(self, m: Machine, value: Value, call: Call) -> Value:
        """The value as code that is not seen gets it."""

    def drive(self, m: Machine, instance: Instance, method: str, call: Call) -> bool:
        """Run a method that the library calls for the user, and say whether it is one."""

    def may_set_up(self, method: str) -> bool:
        """Whether unseen callers may run a method of this name to prepare an object for use."""

    def mode_inside(self, m: Machine, context: Value) -> int | None:
        """The mode in a `with` block, where this context manager changes it."""

    def surround(self, m: Machine, context: Value, body: Callable[[], Value]) -> Value:
        """Run the body of a `with` block, or of a decorated function, in this context."""

    def suppose_called(self, m: Machine, instance: Instance, method: ast.stmt) -> None:
        """The run is about to call this method, though no caller is in sight."""

    def is_foreign(self, term: Term) -> bool:
        """Whether the library has no model of this, so that an observed value may replace it."""

    def is_inert(self, term: Term) -> bool:
        """Whether this is plainly nothing that the library tracks, such as a time or a float."""

    def truth(self, term: Term) -> bool | None: ...

    def condition(self, m: Machine, term: Term) -> int | None:
        """The guard under which this is true, where the library has an expectation of it."""

    def is_instance(self, value: Term | Instance, class_name: str) -> bool | None: ...

    def length(self, term: Term) -> int | None: ...
