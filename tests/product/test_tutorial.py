"""The tutorial, run as it is written."""

import os
import subprocess
import sys
from pathlib import Path

from tests.support.docs import blocks
from tests.support.models import Turn
from tests.support.programs import free_port, need


def test_the_tutorial_works_from_an_empty_folder(tmp_path, model_server):
    need("curl")
    commands = "".join(blocks("tutorial.md", "sh"))
    (client,) = blocks("tutorial.md", "python")
    model_server.answer(Turn(calls=[("order__get", {"order_id": "7"})]), "Order 7 is paid.")
    # The one departure: the model is ours.
    commands = commands.replace(
        "reach init\n", f"reach init\necho 'base_url: {model_server.url}/v1' >> providers/openai.yaml\n"
    )
    script = f"trap 'kill $(jobs -p); wait' EXIT\n{commands}python3 - <<'PYTHON'\n{client}PYTHON\n"
    script = script.replace("8081", str(free_port())).replace("8000", str(free_port()))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "OPENAI_API_KEY": "sk-tutorial"}

    done = subprocess.run([need("bash"), "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert '"result":{"status":"paid","total":30}' in done.stdout
    assert "cost_price" not in done.stdout + model_server.requests[-1].body.decode()
    assert done.stdout.endswith("Order 7 is paid.\n")
