"""Installs the built wheel, then the last commit by its git URL, in a clean environment outside the checkout.

Each must give a notebook's report: the quickstart's, then that of one whose optional peer is absent.
Run it with `make check-wheel`.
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
    venv.create(scratch / "venv")
    scripts = scratch / "venv" / ("Scripts" if os.name == "nt" else "bin")
    sources = {"00_quickstart": next(scratch.glob("*.whl")), "09_interpretation": f"git+{ROOT.as_uri()}"}
    # pip would unpack torch's gigabytes again, where uv links them from its cache.
    pip, there = (sys.executable, "-m", "uv", "pip"), ("--quiet", "--python", scratch / "venv")
    for name, source in sources.items():
        run(*pip, "install", *there, "-c", ROOT / "constraints.txt", source)
        run(scripts / "ldareg", "init", name, cwd=scratch)
        profile = f"params/{name}.smoke.yaml"
        run(scripts / "ldareg", "run", f"notebooks/{name}.ipynb", "-f", profile, cwd=scratch / name)
        report = scratch / name / f"outputs/{name}.smoke/report.html"
        page = report.read_text(encoding="utf-8")
        assert "data:image/png" in page
        assert ("Captum is left out" in page) == (name == "09_interpretation")
        run(*pip, "uninstall", *there, "ldareg-workbench")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
