"""The codemod for each kind of edit, but for `Enclose`, whose codemod takes a whole block."""

from __future__ import annotations

from typing import Any

from gradfix._rewrite import edits
from gradfix._rewrite.codemods.assignment_to_call import AssignmentToCallCodemod
from gradfix._rewrite.codemods.base import Codemod
from gradfix._rewrite.codemods.call_module import CallModuleCodemod
from gradfix._rewrite.codemods.decorate import DecorateCodemod
from gradfix._rewrite.codemods.detach import DetachCodemod
from gradfix._rewrite.codemods.detach_variable import DetachVariableCodemod
from gradfix._rewrite.codemods.drop_argument import DropArgumentCodemod
from gradfix._rewrite.codemods.insert import InsertCodemod
from gradfix._rewrite.codemods.out_of_place import OutOfPlaceCodemod
from gradfix._rewrite.codemods.relocate import RelocateCodemod
from gradfix._rewrite.codemods.remove import RemoveCodemod
from gradfix._rewrite.codemods.rename_attribute import RenameAttributeCodemod
from gradfix._rewrite.codemods.rename_keyword import RenameKeywordCodemod
from gradfix._rewrite.codemods.replace import ReplaceCodemod
from gradfix._rewrite.codemods.set_keyword import SetKeywordCodemod
from gradfix._rewrite.codemods.suffix import SuffixCodemod
from gradfix._rewrite.codemods.surround import SurroundCodemod
from gradfix._rewrite.codemods.undecorate import UndecorateCodemod
from gradfix._rewrite.codemods.unwrap import UnwrapCodemod

CODEMODS: dict[type[edits.Edit], type[Codemod[Any]]] = {
    edits.AssignmentToCall: AssignmentToCallCodemod,
    edits.CallModule: CallModuleCodemod,
    edits.Decorate: DecorateCodemod,
    edits.Detach: DetachCodemod,
    edits.DetachVariable: DetachVariableCodemod,
    edits.DropArgument: DropArgumentCodemod,
    edits.Insert: InsertCodemod,
    edits.OutOfPlace: OutOfPlaceCodemod,
    edits.Relocate: RelocateCodemod,
    edits.Remove: RemoveCodemod,
    edits.RenameAttribute: RenameAttributeCodemod,
    edits.RenameKeyword: RenameKeywordCodemod,
    edits.Replace: ReplaceCodemod,
    edits.SetKeyword: SetKeywordCodemod,
    edits.Suffix: SuffixCodemod,
    edits.Surround: SurroundCodemod,
    edits.Undecorate: UndecorateCodemod,
    edits.Unwrap: UnwrapCodemod,
}
