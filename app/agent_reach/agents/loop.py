"""The loop: ask the model, store its turn, make its calls, and check its answer."""

import asyncio
from contextlib import aclosing
from dataclasses import asdict, replace
from typing import Any

from agent_reach.agents import echoes, facts, retries
from agent_reach.agents.codec import encode
from agent_reach.agents.lease import Cancelled, Lease, LeaseLost
from agent_reach.agents.results import RULE
from agent_reach.agents.tools import Toolbox, pending
from agent_reach.agents.views import waiting_words
from agent_reach.calls.call import Outcome, failure
from agent_reach.calls.path import Calls
from agent_reach.catalog.agents import AGENT, Agent
from agent_reach.completions.path import Completions
from agent_reach.config.problems import suggest
from agent_reach.errors import NotFound, ReachError, StoreUnavailable, safe_error
from agent_reach.providers.errors import MalformedReply
from agent_reach.providers.spec import Fit
from agent_reach.providers.types import ChatRequest, ChatResult, Message, Part, Text, TextDelta, ToolCall
from agent_reach.store.records import Entry
from agent_reach.store.runs import RunStatus
from agent_reach.visit import Visit

_SUMMARISE = Fit(strategy="summarize")
_LAST_TURN = "You can call no more tools. Answer now from what you have, and say what you could not find out or do."
_NO_ANSWER = "I used all the tool calls that I am allowed, and have no answer yet. Please ask for one thing at a time."


class BudgetSpent(ReachError):
    type, status = "token_budget_spent", 429


def find_agent(visit: Visit, name: str) -> Agent:
    if (agent := visit.snapshot.agents.get(name)) is None:
        raise NotFound(f"There is no agent '{name[:200]}'; {suggest(name[:200], visit.snapshot.agents)}")
    return agent


class Loop:
    """Takes a leased run as far as it can go: to its end, or to a call that it must wait for."""

    def __init__(self, calls: Calls, completions: Completions, lease: Lease) -> None:
        self.lease = lease
        self.error: ReachError | None = None
        self._completions, self._visit, self._now = completions, lease.visit, lease.transcript.now
        self._tools = Toolbox(calls, lease, lease.visit.snapshot.agents.get(lease.row.agent))
        self._spoken = self._mid_turn = False

    async def run(self, refusal: ReachError | None = None) -> None:
        """With `refusal`, it only ends the run. Raises if that cannot be stored; the run is then picked up later."""
        beating = asyncio.create_task(self.lease.keep_alive())
        try:
            try:
                if refusal:
                    raise refusal
                await self._advance(find_agent(self._visit, self.lease.row.agent))
            except StoreUnavailable, LeaseLost:
                raise
            except Exception as error:
                await self._fail(safe_error(error, self._visit.trace_id))
        except StoreUnavailable, LeaseLost:
            self._visit.wrote |= self._now.began_writing  # whoever picks it up will make the write
            raise
        except asyncio.CancelledError:  # the server is stopping
            beating.cancel()
            await self.lease.hand_over()
            raise
        finally:
            beating.cancel()

    async def _advance(self, agent: Agent) -> None:
        now, spec, lease = self._now, agent.spec, self.lease
        instructions = agent.instructions(self._visit.caller.ambient(self._visit.context))
        echo = echoes.Echoes(lease.transcript, instructions)
        while True:
            while now.open:
                if awaited := await self._tools.advance(spec.timeout):
                    await self._wait(awaited)
                    if not lease.row.cancelling:
                        return
                else:
                    await lease.save()
            last = max(now.rounds, now.searches) >= spec.max_tool_rounds
            was_writing = now.began_writing
            if (reply := await self._turn(agent, instructions, echo, last)) is None:
                continue
            if not reply.calls and await self._answer(agent, instructions, reply, echo.is_one(reply.text), last):
                return
            if now.tokens >= spec.token_budget:
                raise BudgetSpent(
                    f"The agent used {now.tokens:,} tokens without finishing, and its `token_budget` is "
                    f"{spec.token_budget:,}. Ask for less, or raise it."
                )
            if now.began_writing and not was_writing:
                await retries.before_first_write(lease)
            await lease.save()  # before any call is made, so that a crash cannot lead to another turn in its place

    async def _turn(self, agent: Agent, instructions: str, echo: echoes.Echoes, last: bool) -> ChatResult | None:
        lease, spec, asked = self.lease, agent.spec, self._now.request
        tools = await self._tools.offered(spec.tool_search_above)
        own = filter(None, [instructions, tools and RULE, tools and last and _LAST_TURN])
        system: list[Part] = [Text(text)] if (text := "\n\n".join(map(str, own))) else []
        messages = lease.transcript.messages
        if messages[0].role == "system":  # some chat templates take only one
            system, messages = [*system, *messages[0].parts], messages[1:]
        request = replace(
            asked,
            model=spec.model,
            messages=[Message("system", system), *messages] if system else [*messages],
            tools=tools,
            keep_bad_calls=True,
            tool_choice="none" if tools and last else None,
            temperature=spec.temperature if asked.temperature is None else asked.temperature,
        )
        self._mid_turn, live = False, bool(lease.listener and not spec.verify)
        try:
            with lease.timing("model_ms"):
                async with lease.interruptible(spec.timeout):
                    reply = await self._ask(request, echo, live=live)
        except MalformedReply as error:
            if last or not tools:
                raise
            lease.add("correction", of="call", text=f"Your tool call was not run. {error.message} Write it again.")
            return None
        await self._tools.note_redacted(reply)
        parts = [part for part in reply.parts if not (last and isinstance(part, ToolCall))]
        reply = replace(reply, parts=parts, raw=None, notes={}, repairs={})
        if live and reply.calls and reply.text and not self._mid_turn:
            await self._visit.flush()
            self._say(reply.text)
        faults, writes = self._tools.read_turn(reply)
        lease.add("turn", reply=encode(reply), faults=faults, writes=writes)
        return reply

    async def _ask(self, request: ChatRequest, echo: echoes.Echoes, *, live: bool) -> ChatResult:
        fit = self._visit.snapshot.models[request.model].spec.fit or _SUMMARISE
        if not live:
            return await self._completions.complete(self._visit, request, fit=fit)
        text = ""
        async with aclosing(self._completions.stream(self._visit, request, fit=fit)) as stream:
            async for batch in stream:
                text += "".join(event.text for event in batch if isinstance(event, TextDelta))
                if self._mid_turn or not echo.may_begin(text):  # if it may, it is held back until it is whole
                    self._say(text)
                    text = ""
        reply = batch[-1]
        assert isinstance(reply, ChatResult)
        return reply

    async def _answer(self, agent: Agent, instructions: str, reply: ChatResult, echoed: bool, last: bool) -> bool:
        """False if the model is to try again."""
        now, verify = self._now, agent.spec.verify
        outcome: dict[str, Any] = {"answer": reply.text, "refusal": reply.refusal}
        outcome["finish"] = "stop" if reply.finish == "tool_calls" else reply.finish
        if last:
            outcome["stopped"] = "max_tool_rounds"
        if echoed:
            if self._correct(agent, "echo", echoes.CORRECTION):
                return False
            outcome |= {"answer": echoes.NO_ANSWER, "finish": "length", "stopped": "repeated_result"}
        if last and not reply.text:
            outcome |= {"answer": _NO_ANSWER, "finish": "length"}
        elif verify:
            # Of two reads of one thing, as before and after a write, only the later must be stated.
            latest = {each["asked"]: each["shown"] for each in now.results if each["status"] == "ok"}
            current = [shown["data"] for shown in latest.values()]
            if echoed:
                verdict = facts.no_answer(current, verify.fields)
            else:
                sources = [instructions, *self.lease.transcript.sources()]
                # In a thread, because its work grows with the conversation, which may be long.
                verdict = await asyncio.to_thread(facts.check, reply.text, sources, current, verify.fields)
                if verdict.problems and self._correct(agent, "answer", verdict.correction()):
                    return False
            outcome["verification"] = verdict.to_json() | {"corrected": bool(now.corrections - {"call"})}
            if verdict.problems and not now.request.output:  # many clients show nothing but the text
                outcome["answer"] += f"\n\n{verdict.warning()}"
        if self.lease.listener and not self._mid_turn:
            await self._visit.flush()
            self._say(outcome["answer"])
        await self._end("ok", outcome)
        return True

    def _correct(self, agent: Agent, fault: str, text: str) -> bool:
        """The model gets one chance for each kind of fault. False if it has had it."""
        if chance := fault not in self._now.corrections and self._now.tokens < agent.spec.token_budget:
            self.lease.add("correction", of=fault, text=text)
        return chance

    async def _wait(self, awaited: list[Outcome]) -> None:
        lease = self.lease
        if not (parked := [pending(each) for each in awaited if each.status == "pending_approval"]):
            await lease.wait_for(awaited[0].call_id, "running", None)
            return
        words = waiting_words(parked, lease.row.user_id)
        lease.row.outcome = self._summary() | {"answer": words, "pending": parked}
        await lease.wait_for(awaited[0].call_id, "pending_approval", self._entry("pending_approval"))
        self._mid_turn = False
        self._say(words)

    async def _fail(self, error: ReachError) -> None:
        await self._tools.close()
        run_id, wrote = self.lease.row.run_id, self._now.wrote
        if wrote:
            error.message += f" The run had already made or parked a write: see /v1/runs/{run_id} before asking again."
            error.retryable = False
        error.details = (error.details if isinstance(error.details, dict) else {}) | {"run_id": run_id}
        self.error = error
        await self._end("cancelled" if isinstance(error, Cancelled) else "failed", failure(error))

    async def _end(self, status: RunStatus, outcome: dict[str, Any]) -> None:
        self.lease.row.outcome = self._summary() | outcome
        self.lease.add("end", status=status, answer=outcome.get("answer"))
        await self.lease.end(status, self._entry(status))

    def _summary(self) -> dict[str, Any]:
        now = self._now
        calls = [
            {"capability": each["shown"]["tool"], "call_id": each["call_id"], "status": each["status"]}
            for each in now.results
        ]
        summary = {"calls": calls, "usage": asdict(now.usage), "times": self.lease.times, "wrote": now.wrote}
        return summary | ({} if now.cost is None else {"cost": now.cost})

    def _entry(self, status: RunStatus) -> Entry:
        """Its tokens are not in the entry's own columns, where they would be counted a second time."""
        row, now = self.lease.row, self._now
        outcome = row.outcome or {}
        detail = {"run_id": row.run_id, "rounds": now.rounds, "tokens": now.tokens, **outcome["times"]}
        if now.reply:
            detail["model"] = now.reply.model
        if "verification" in outcome:
            detail["verdict"] = outcome["verification"]["verdict"]
        name, total = AGENT + row.agent, detail["total_ms"]
        return self._visit.entry("run", name, status, detail=detail, error=self.error, duration_ms=total)

    def _say(self, text: str) -> None:
        if text and self.lease.listener:
            gap = "\n\n" if self._spoken and not self._mid_turn else ""
            self._spoken = self._mid_turn = True
            self.lease.listener({"type": "text", "text": gap + text})
