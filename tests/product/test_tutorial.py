"""The tutorial, run as it is written."""

import json
import re

from tests.support.docs import blocks
from tests.support.models import Turn
from tests.support.programs import bash, free_port, need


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

    said = bash(script, tmp_path, {"OPENAI_API_KEY": "sk-tutorial"})

    answer = re.sub(r"call_[0-9a-f]+", "call_…", re.search(r'(?m)^{"status":"ok","call_id".*', said)[0])
    assert json.loads(answer) == json.loads(*blocks("tutorial.md", "json"))
    assert "cost_price" not in said + model_server.requests[-1].body.decode()
    assert said.endswith("Order 7 is paid.\n")
