"""Installs the built wheel, then the last commit by its git URL, in a clean environment outside the checkout.

Each must give the quickstart's report. Run it with `make check-wheel`.
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    environment = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LDAREG_DATA")
    }
    subprocess.run(command, check=True, env=environment, **options)


def main(scratch):
    os.environ["LDAREG_CACHE"] = str(scratch / "cache")
    run(sys.executable, "-m", "build", "--quiet", "--outdir", scratch, ROOT)  # by way of the sdist
    venv.create(scratch / "venv", with_pip=True)
    scripts = scratch / "venv" / ("Scripts" if os.name == "nt" else "bin")
    for name, source in {"wheel": next(scratch.glob("*.whl")), "git": f"git+{ROOT.as_uri()}"}.items():
        run(scripts / "pip", "install", "--quiet", "--no-compile", "-c", ROOT / "constraints.txt", source)
        run(scripts / "ldareg", "init", name, cwd=scratch)
        profile = "params/00_quickstart.smoke.yaml"
        run(scripts / "ldareg", "run", "notebooks/00_quickstart.ipynb", "-f", profile, cwd=scratch / name)
        report = scratch / name / "outputs/00_quickstart.smoke/report.html"
        assert "data:image/png" in report.read_text(encoding="utf-8")
        run(scripts / "pip", "uninstall", "--quiet", "--yes", "ldareg-workbench")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
