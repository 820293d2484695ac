"""The config and the conversation that every client is tested on."""

import re

from tests.support.models import Turn

ORDER = {"id": "7", "status": "paid", "note": None, "reference": 2**70 + 1}
ANSWER = "Order 7 is paid."


def shop(backend, model_server=None):
    backend.answer(lambda request: ORDER if request.method == "GET" else {"refunded": request.json["amount"]})
    files = {
        "capabilities/acme/order.yaml": f"""
        http: {{base_url: "{backend.url}"}}
        capabilities:
          get:
            description: Look up one order. Use when the user asks where an order is.
            level: read
            input:
              order_id: {{type: string, description: The order number}}
              store: {{type: string, from: context.store, optional: true}}
            request: {{method: GET, path: "/orders/{{{{ order_id }}}}", query: {{store: "{{{{ store }}}}"}}}}
            output:
              type: object
              properties: {{status: {{$ref: "#/$defs/status"}}}}
              required: [status]
              $defs: {{status: {{enum: [paid, sent]}}}}
          refund:
            description: Refund part of an order. Use only after the user has asked for a refund.
            level: write
            input: {{order_id: string, amount: number}}
            approval: {{when: "amount > 100", by: [admin]}}
            request: {{method: POST, path: "/orders/{{{{ order_id }}}}/refunds", json: {{amount: "{{{{ amount }}}}"}}}}
            output: {{type: object, required: [refunded]}}
          erase:
            description: Erase an order for good. Use only when the user insists.
            level: destructive
            input: {{order_id: string}}
            request: {{method: DELETE, path: "/orders/{{{{ order_id }}}}"}}
        """
    }
    if model_server:
        model_server.answer(_turn)
        files["providers/local.yaml"] = model_server.provider("openai", "sonnet")
        files["agents/acme/support.yaml"] = 'model: sonnet\ninstructions: Help.\ncapabilities: ["order__*"]\n'
    return files


def _turn(request):
    """The model asks for the order, and answers only when the backend's reply has come back to it."""
    results = [str(message["content"]) for message in request.json["messages"] if message["role"] == "tool"]
    if results:
        return ANSWER if "paid" in results[-1] else f"The tool said {results[-1]}"
    # Some frameworks put a prefix of their own on a tool's name.
    names = [tool["function"]["name"] for tool in request.json["tools"]]
    return Turn(calls=[(next(name for name in names if re.search("order_+get", name)), {"order_id": "7"})])
