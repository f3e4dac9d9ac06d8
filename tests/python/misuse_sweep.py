"""Calls every public function with one wrong argument at a time, and reports crashes and hangs.

Any exception is a right answer. What a call does return is differentiated, compiled and run. The
cases run in forked children, under limits on memory and on processor time.
"""

import argparse
import ast
import itertools
import math
import mmap
import os
import random
import re
import resource
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import misuse_cases as cases
import ml_dtypes  # noqa: F401  # Or else the first case that needs it would seem slow.

import einloom as el

BY_NAME = {name: right for names, right in cases.RIGHT_BY_NAME.items() for name in names.split()}
LARGEST_RUN = (
    100_000  # In elements. Larger programs may rightly take for ever, so they only compile.
)
SKIPPED = {"measure", "__exit__"}
PATIENCE = 0.5  # Seconds before a Ctrl-C: with a huge count, some calls rightly go on until then.


def declarations():
    """The path and the declaration of each function in the stubs, and its class if it has one."""
    for stub in sorted((Path(el.__file__).parent / "_core").glob("*.pyi")):
        module = "el" if stub.stem == "__init__" else f"el.{stub.stem}"
        for node in ast.parse(stub.read_text()).body:
            owner = node.name if isinstance(node, ast.ClassDef) else None
            for function in node.body if owner else [node]:
                if isinstance(function, ast.FunctionDef) and function.name not in SKIPPED:
                    yield module, owner, function


class Callable:
    """A call is a dict of expressions by parameter."""

    def __init__(self, module, owner, function):
        self.name = ".".join(filter(None, [module, owner, function.name]))
        decorators = " ".join(map(ast.unparse, function.decorator_list))
        if owner is None or "staticmethod" in decorators or function.name == "__init__":
            self.template = self.name.removesuffix(".__init__") + "({})"
        elif "setter" in decorators:
            self.template = f"config(instance('{owner}'), {function.name}={{}})"
        else:
            self.template = f"instance('{owner}').{function.name}({{}})"
        own = function.args
        positional = own.posonlyargs + own.args
        optional = positional[len(positional) - len(own.defaults) :] + own.kwonlyargs
        starred = [own.vararg] if own.vararg else []
        self.prefixes = {p.arg: f"{p.arg}=" if p in optional else "" for p in positional + optional}
        self.prefixes |= {p.arg: "*" for p in starred}
        self.types = {
            p.arg: ast.unparse(p.annotation).replace("einloom._core.", "") if p.annotation else ""
            for p in positional + starred + own.kwonlyargs
            if p.arg != "self"
        }

    def text(self, call):
        given = [self.prefixes[name] + call[name] for name in self.types if name in call]
        return self.template.format(", ".join(given))

    def right_values(self, name):
        kinds = cases.RIGHT_BY_TYPE
        return BY_NAME.get(name) or next(kinds[word] for word in kinds if word in self.types[name])

    def right_call(self):
        """The first combination of candidates that works, and whether there was one."""
        names = [n for n in self.types if n in BY_NAME or not self.prefixes[n].endswith("=")]
        combinations = itertools.product(*map(self.right_values, names))
        calls = [dict(zip(names, v, strict=True)) for v in itertools.islice(combinations, 500)]
        for call in calls:
            with suppress(Exception):
                cases.World()(self.text(call))
                return call, True
        return calls[0], False

    def wrong_calls(self, right):
        for name, annotation in self.types.items():
            annotation = annotation.replace("tuple[str, int]", "tuple[str, size]")
            kinds = [v for k, v in cases.WRONG_BY_TYPE.items() if has_word(annotation, k)]
            untyped = annotation.split(" ")[0] in ("", "object", "Any", "Sequence")
            values = [*cases.ANYTHING, *itertools.chain(*kinds), *cases.UNTYPED * untyped]
            for value in dict.fromkeys(values):
                if self.prefixes[name] == "*":
                    value = f"(*{right[name]}[:-1], {value})"
                yield self.text(right | {name: value})


def has_word(annotation, word):
    return re.search(r"\b" + re.escape(word.replace("str, int", "str, size")), annotation)


def largest_tensor(graph):
    shapes = re.findall(r"\(([^()]*)\)$", graph.to_string, re.MULTILINE)
    return max(math.prod(map(int, re.findall(r":(\d+)", shape))) for shape in shapes)


def run_tensors(world, tensors):
    graph = tensors[0].graph
    inputs = [world[name] for name in ("x", "state") if name in world] + graph.trainable_variables
    with suppress(Exception):
        tensors = tensors + [x for x in el.gradients(tensors[:1], inputs) if x is not None]
    for options in [(), ("rows:3", "length:rows")]:
        with suppress(Exception):
            program = el.Runtime(graph, *options).compile(tensors)
            if largest_tensor(graph) <= LARGEST_RUN:
                program()


def tensors_from(world, result):
    """Puts a result to use, until tensors come of it."""
    if isinstance(result, el.Tensor):
        return [result]
    if isinstance(result, list | tuple):
        return [x for entry in result[:10] for x in tensors_from(world, entry)]
    repr(result)
    for kind in type(result).__mro__:
        if kind.__name__ in cases.USES:
            world["it"] = result
            return tensors_from(world, world(cases.USES[kind.__name__]))
    return []


def attempt(text):
    world = cases.World()
    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if tensors := tensors_from(world, world(text)):
            run_tensors(world, tensors)
    except MemoryError as error:
        if not re.search("cannot allocate|too large|Unable to allocate|no layout fits", str(error)):
            os._exit(2)
    except SystemError:
        os._exit(3)
    except Exception:
        pass
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)


def watch(child, progress):
    """The child's exit code. It gets one Ctrl-C for each call that takes long."""
    seen, deadline = None, math.inf
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        if progress[0] != seen:
            seen, deadline = progress[0], time.monotonic() + PATIENCE
        elif time.monotonic() > deadline:
            os.kill(child, signal.SIGINT)
            deadline = math.inf
        time.sleep(0.02)
    return os.waitstatus_to_exitcode(ended[1])


def findings(texts, options):
    """Runs the calls in a child, and after each death goes on in another."""
    progress = memoryview(mmap.mmap(-1, 8)).cast("q")
    while progress[0] < len(texts):
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
        if (child := os.fork()) == 0:
            if options.memory:
                in_use = int(Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
                resource.setrlimit(resource.RLIMIT_AS, (in_use + int(options.memory * 2**30),) * 2)
            for index in range(progress[0], len(texts)):
                progress[0] = index
                signal.setitimer(signal.ITIMER_PROF, options.seconds)
                try:
                    attempt(texts[index])
                except KeyboardInterrupt:
                    print("stopped by Ctrl-C:", texts[index], flush=True)
            os._exit(0)
        signal.signal(signal.SIGINT, handler)
        code = watch(child, progress)
        if code == 0:
            return
        known = {2: "filled the memory", 3: "SystemError", -signal.SIGPROF: "hung"}
        yield f"{known.get(code, f'exit code {code}')}: {texts[progress[0]]}"
        progress[0] += 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a pattern for the names of the functions")
    parser.add_argument("--share", type=float, default=1, help="of the cases, chosen at random")
    parser.add_argument("--seconds", type=float, default=3, help="of processor time for a case")
    parser.add_argument("--memory", type=float, default=1, help="in GiB, or 0 for no limit")
    options = parser.parse_args()
    texts, lacking = [], []
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        el.save_safetensors("file", {"w": cases.np.ones(3, "float32")})
        for function in itertools.starmap(Callable, declarations()):
            if function.types and re.search(options.only, function.name):
                right, works = function.right_call()
                lacking += [] if works else [function.name]
                texts += function.wrong_calls(right)
        choice = random.Random(0)
        texts = [text for text in texts if choice.random() < options.share]
        print(f"{len(texts)} calls. No right call was found for: {' '.join(lacking)}", flush=True)
        count = 0
        for finding in findings(texts, options):
            print(finding, flush=True)
            count += 1
    sys.exit(f"{count} findings" if count else 0)


if __name__ == "__main__":
    main()
