"""An enumeration for the hot paths. On Python 3.11, naming a member of an `Enum` is four times
slower than naming a class attribute, and hashing one calls Python code."""

from enum import auto
from typing import TYPE_CHECKING

__all__ = ["Tag", "auto"]

if TYPE_CHECKING:
    from enum import Enum as Tag
else:

    class Tag:
        def __init_subclass__(cls):
            names = [name for name, value in vars(cls).items() if isinstance(value, auto)]
            cls.__members__ = {name: cls(name) for name in names}
            for name, member in cls.__members__.items():
                setattr(cls, name, member)

        def __init__(self, name):
            self.name = name

        def __repr__(self):
            return f"{type(self).__name__}.{self.name}"
