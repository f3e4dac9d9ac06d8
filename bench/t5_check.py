"""Compares T5's logits, greedy answers and beam answers with those of `transformers`.

    python bench/t5_check.py --peers-python ENVIRONMENT/bin/python

Einloom runs unsplit, and then on two MPI ranks that split `heads` and `d_ff`. The exit status is 1
unless the logits agree to 1e-3 and every token is the same.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

PROMPTS = (Path(__file__).parent / "cases/t5_prompts.txt").read_text("utf-8").splitlines()
MODELS = ["google-t5/t5-small", "google/flan-t5-small"]
NEW_TOKENS = 32
BEAMS = {"greedy": 1, "beam": 4}
TOLERANCE = 1e-3


def record(name: str, path: Path) -> None:
    """Saves the answers of `transformers`, and its logits for the greedy ones."""
    import torch
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.T5ForConditionalGeneration.from_pretrained(name)
    arrays = {}
    for i, prompt in enumerate(PROMPTS):
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        arrays[f"prompt{i}"] = ids[0].numpy()
        for kind, beams in BEAMS.items():
            answer = model.generate(ids, max_new_tokens=NEW_TOKENS, num_beams=beams)
            arrays[f"{kind}{i}"] = answer[0, 1:].numpy()
        with torch.no_grad():
            labels = torch.from_numpy(arrays[f"greedy{i}"])[None]
            arrays[f"logits{i}"] = model(input_ids=ids, labels=labels).logits[0].numpy()
    np.savez(path, **arrays)


def compare(name: str, path: Path) -> None:
    """Prints how Einloom, on as many ranks as there are, agrees with a record."""
    from einloom.pretrained import T5

    import einloom as el

    expected = np.load(path)
    t5 = T5(name, layout="heads:all,d_ff:all")
    prompts = [t5.tokenizer.encode(prompt).ids for prompt in PROMPTS]
    longest = max(map(len, prompts))
    inputs = el.placeholder(t5.mesh, "inputs", f"batch:1,length:{longest}", "int32")
    targets = el.placeholder(t5.mesh, "targets", f"batch:1,length:{NEW_TOKENS}", "int32")
    logits, _ = t5.network.model.call_simple(inputs, targets, False, mode="eval")
    score = t5.runtime.compile([logits])

    error, same = 0.0, dict.fromkeys(["prompt", *BEAMS], 0)
    for i, prompt in enumerate(prompts):
        same["prompt"] += prompt == expected[f"prompt{i}"].tolist()
        for kind, beams in BEAMS.items():
            sampling = el.models.Sampling(beam_size=beams)
            (answer,) = t5.network.generate(t5.runtime, [prompt], NEW_TOKENS, sampling)
            same[kind] += answer == expected[f"{kind}{i}"].tolist()
        greedy = expected[f"greedy{i}"]
        (values,) = score(
            inputs=np.pad(prompt, (0, longest - len(prompt)))[None],
            targets=np.pad(greedy, (0, NEW_TOKENS - len(greedy)))[None],
        )
        error = np.maximum(error, np.abs(values[0, : len(greedy)] - expected[f"logits{i}"]).max())
    if el.rank() == 0:
        counts = ", ".join(f"{kind} {count}/{len(PROMPTS)}" for kind, count in same.items())
        print(f"{name} on {el.rank_count()} rank(s): logits within {error:.1e}; {counts}")
    sys.exit(0 if error <= TOLERANCE and set(same.values()) == {len(PROMPTS)} else 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--peers-python", default=sys.executable, help="it has transformers")
    parser.add_argument("--records", type=Path, help="a folder that keeps the peer's answers")
    parser.add_argument("--worker", choices=["record", "compare"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.records or Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in options.models:
            path = folder / (name.replace("/", "_") + ".npz")
            if options.worker:
                return {"record": record, "compare": compare}[options.worker](name, path)
            worker = [__file__, name, "--records", folder, "--worker"]
            if not path.exists():
                subprocess.run([options.peers_python, *worker, "record"], check=True)
            for launcher in [], ["mpirun", "-n", "2"]:
                command = [*launcher, sys.executable, *worker, "compare"]
                failed |= subprocess.run(command).returncode != 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
