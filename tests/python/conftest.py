from pathlib import Path


def pytest_addoption(parser):
    parser.addoption(
        "--reference-dir",
        type=Path,
        default=Path(__file__).parent / "reference",
        help="the folder of .safetensors cases that test_reference.py checks",
    )
