"""Loads the rule that a `kind` names. A rule file is code, so only the configuration or an entry point can name one."""

import ast
import importlib
import linecache
import sys
import threading
import traceback
from hashlib import sha256
from io import StringIO
from pathlib import Path
from types import ModuleType

from countroom.files.abi_file import read_abi
from countroom.files.source import read_text
from verifier.casinos import KINDS
from verifier.errors import InputError, suggestion
from verifier.evm.abi import Entry
from verifier.rules import Game, Pool, Rule
from verifier.rules.blueprint import Blueprint, RuleError, abis_of, built_in
from verifier.rules.code import RULE_FAILURES, RULE_FILES
from verifier.rules.lint import check_class
from verifier.rules.lint_source import check_source

ENTRY_POINTS = "countroom.rules"
_importing = threading.Lock()


class UnknownKindError(InputError):
    pass


class RuleFiles:
    """Loads rule files. Each is run once, however many contracts use it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[Path, ModuleType] = {}
        self._paths: dict[str, Path] = {}
        """This holds each source file's path, by its module's name."""
        self._sources: dict[Path, dict[Path, str]] = {}
        """This holds, for each rule file, its text and that of the modules beside it that it imports."""
        self.paths: set[Path] = set()
        """This holds every file that was read, ABIs included."""

    def blueprint(self, kind: str) -> Blueprint:
        if kind in KINDS:
            return built_in(KINDS[kind])
        file, _, name = kind.rpartition(":")
        if kind.endswith(".py"):
            raise InputError(f'name the class too, as in "{kind}:Dice".')
        rule, sources = self._from_file(self._folder / Path(file).expanduser(), name) if file else self._installed(kind)
        abis: list[list[Entry | str]] = []

        def read(owner: type[Rule], abi_name: str) -> list[Entry | str]:
            path = self._paths.get(owner.__module__, next(iter(sources))).parent / abi_name
            self.paths.add(path)
            abis.append([*read_abi(path)])
            return abis[-1]

        try:
            loaded = abis_of(rule, read)
        except InputError as error:
            raise InputError(f"{next(iter(sources)).name}: {rule.__name__}: {error}") from None
        digest, text_digest = (
            sha256(repr([*texts, abis]).encode()).hexdigest()
            for texts in (map(_bare_code, sources.values()), sources.values())
        )
        blueprint = Blueprint(rule, loaded, digest, text_digest)
        check_class(blueprint, next(iter(sources)).name, list(map(ast.parse, sources.values())))
        return blueprint

    def _from_file(self, path: Path, name: str) -> tuple[type[Rule], dict[Path, str]]:
        if path not in self._modules:
            self._modules[path] = self._run(path)
        classes = {key: value for key, value in vars(self._modules[path]).items() if _is_rule(value)}
        if name not in classes:
            raise InputError(f'{path.name} has no Game or Pool named "{name}". {suggestion(name, classes)}')
        return classes[name], self._sources[path]

    def _run(self, path: Path) -> ModuleType:
        """Runs a rule file. Its folder is searched last, so that a user's package never stands in for one of ours."""
        text, folder = read_text(path), path.parent.resolve()
        module = ModuleType(f"rule_{sha256(bytes(folder / path.name)).hexdigest()[:12]}")
        module.__file__ = str(path)
        sources = self._sources[path] = {path: text}
        self._vet(module.__name__, path, text)
        with _importing:
            before, wrote_bytecode = set(sys.modules), sys.dont_write_bytecode
            sys.modules[module.__name__], sys.dont_write_bytecode = module, True
            sys.path.append(str(folder))
            importlib.invalidate_caches()
            try:
                exec(compile(text, path, "exec", dont_inherit=True), vars(module))
            except RULE_FAILURES as error:
                raise _failure(error, path) from None
            finally:
                del sys.path[max(n for n, entry in enumerate(sys.path) if entry == str(folder))]
                sys.dont_write_bytecode = wrote_bytecode
                # They are forgotten, so that an edit counts and another casino's helper can have the same name.
                helpers = {
                    name: sys.modules.pop(name)
                    for name in sorted(set(sys.modules) - before)
                    if _is_in(name, folder, path)
                }
        for name, helper in helpers.items():
            if helper.__file__:
                sources[Path(helper.__file__)] = read_text(Path(helper.__file__))
                self._vet(name, Path(helper.__file__), sources[Path(helper.__file__)])
        return module

    def _installed(self, kind: str) -> tuple[type[Rule], dict[Path, str]]:
        from importlib.metadata import entry_points

        installed = entry_points(group=ENTRY_POINTS)
        if kind not in installed.names:
            raise UnknownKindError(
                f'{suggestion(kind, [*KINDS, *installed.names])} A rule file is named as "rules.py:Dice".'
            )
        try:
            rule = installed[kind].load()
        except Exception as error:
            raise _failure(error, Path(installed[kind].module)) from None
        if not _is_rule(rule):
            raise InputError(f"the entry point {installed[kind].value} is no Game or Pool.")
        package, sources = rule.__module__.partition(".")[0], {}
        for name in dict.fromkeys([rule.__module__, *sorted(n for n in sys.modules if n.partition(".")[0] == package)]):
            is_needed = any(name == each.__module__ for each in rule.__mro__) or _is_used_by(name, rule)
            if is_needed and (file := sys.modules[name].__file__):
                sources[Path(file)] = read_text(Path(file))
                self._vet(name, Path(file), sources[Path(file)])
        return rule, sources

    def _vet(self, module_name: str, path: Path, text: str) -> None:
        self._paths[module_name] = path
        self.paths.add(path)
        RULE_FILES.add(str(path))
        # With no time, the entry is never read anew from a file that may have been edited since.
        linecache.cache[str(path)] = len(text), None, StringIO(text).readlines(), str(path)
        try:
            check_source(path.name, ast.parse(text, path))
        except (SyntaxError, ValueError) as error:
            raise _failure(error, path) from None


def _bare_code(text: str) -> str:
    """Returns the code in a standard layout, without its comments and docstrings."""
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            node.body = [each for each in node.body if not _does_nothing(each)]
    return ast.unparse(tree)


def _does_nothing(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _is_rule(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Game | Pool) and value not in (Game, Pool)


def _is_in(module_name: str, folder: Path, rule_file: Path) -> bool:
    """Says whether the module was imported from the folder itself, and not from a virtual environment inside it."""
    module = sys.modules[module_name]
    location = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), "")
    if not location or location == str(rule_file):
        return False
    top = folder / module_name.partition(".")[0]
    return Path(location).with_suffix("") == top or Path(location).is_relative_to(top)


def _is_used_by(module_name: str, rule: type[Rule]) -> bool:
    used = vars(sys.modules[rule.__module__]).values()
    return any(module_name in (getattr(each, "__module__", None), getattr(each, "__name__", None)) for each in used)


def _failure(error: BaseException, path: Path) -> RuleError:
    if isinstance(error, SyntaxError):
        line = f", line {error.lineno}" if error.lineno else ""
        return RuleError(f"{Path(error.filename or path).name}{line}: {error.msg}.")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).parent.resolve() == path.parent.resolve()
    ]
    place = f"{Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else path.name
    if isinstance(error, ImportError) and error.name == ENTRY_POINTS:
        from verifier.rules import __all__ as public

        wanted = str(error).split("'")[1]
        return RuleError(f'{place}: countroom.rules has no "{wanted}". {suggestion(wanted, public)}')
    return RuleError(f"{place}: {type(error).__name__}: {str(error).rstrip('.')}.")
