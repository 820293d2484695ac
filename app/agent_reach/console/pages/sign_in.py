"""Signing in with a key, a one-time link or the tenant's identity provider, and signing out."""

import re
from dataclasses import asdict

from starlette.responses import Response

from agent_reach.access.caller import Caller
from agent_reach.access.denials import log_denial
from agent_reach.access.oidc import Issuer, SignIn
from agent_reach.access.rates import Rate
from agent_reach.console import sessions
from agent_reach.console.web import COOKIE, HOME, Page, redirect, route
from agent_reach.errors import Forbidden, NotFound, RateLimited, ReachError, Unauthenticated

_TRIP_COOKIE, _TRIPS, _TRIP_SECONDS = "reach_sign_in", "console sign-ins", 600
_STARTS = [("console sign-in", Rate(1200, "minute"))]
"""Anyone can start one, and each is a row in the store."""
_OURS = re.compile(rf"{HOME}([/?][\w/?&=%.:+~-]{{0,2000}})?", re.ASCII)


def _destination(asked: str) -> str:
    return asked if _OURS.fullmatch(asked) and "/." not in asked else HOME


def _form(page: Page, error: ReachError | None = None, back: str = "", caller: Caller | None = None) -> Response:
    if isinstance(error, Forbidden | Unauthenticated):
        log_denial("console.sign_in", error.message, caller, page.request.scope["trace_id"])
    offered = [
        name for name, each in page.runtime.catalog.tenants.items() if each.issuer and each.issuer.spec.client_id
    ]
    return page.render(
        "sign_in",
        error.status if error else 200,
        error=error,
        next=_destination(back or page.form.get("next") or page.query("next")),
        sso=bool(offered),
        tenant=page.form.get("tenant") or sessions.tenant_of(page.request.cookies.get(COOKIE, "")),
    )


async def _enter(page: Page, caller: Caller, back: str) -> Response:
    await sessions.end(page.runtime, page.request.cookies.get(COOKIE, ""))
    return page.set_cookie(redirect(_destination(back)), COOKIE, await sessions.begin(page.runtime, caller))


async def show(page: Page) -> Response:
    return _form(page)


async def with_key(page: Page) -> Response:
    caller = None
    try:
        caller = await page.runtime.identities.identify(page.form.get("key", "").strip(), page.runtime.catalog.tenants)
        # A token is refused too: a session would outlive it.
        if not caller.approver or caller.key_role or caller.claims:
            error = Forbidden("Only a person's key signs in. An admin makes one with `reach keys create --approver`.")
            visit = page.runtime.visit(caller, trace_id=page.request.scope["trace_id"])
            await visit.record(visit.entry("security", "console.sign_in", "denied", error=error))
            raise error
    except ReachError as error:
        return _form(page, error, caller=caller)
    return await _enter(page, caller, page.form.get("next", ""))


async def with_link(page: Page) -> Response:
    if caller := await sessions.redeem_link(page.runtime, page.query("ticket")):
        return await _enter(page, caller, HOME)
    if await sessions.find(page.runtime, page.request.cookies.get(COOKIE, "")):
        return redirect(HOME)
    return _form(page, Unauthenticated("This link has been used, or has expired. Sign in with a person's key."))


def _issuer(page: Page, tenant: str) -> Issuer:
    snapshot = page.runtime.catalog.tenants.get(tenant)
    if not (snapshot and snapshot.issuer and snapshot.issuer.spec.client_id):
        raise NotFound("No tenant of that name has single sign-on. Check the name, or sign in with a key.")
    return snapshot.issuer


async def to_issuer(page: Page) -> Response:
    runtime, tenant = page.runtime, page.form.get("tenant", "").strip()
    try:
        issuer = _issuer(page, tenant)
        await runtime.quotas.admit_call(Caller(tenant, "", "", ""), None, runtime.store.tenant(tenant), _STARTS)
        address, sign_in = await issuer.start_sign_in(f"{runtime.settings.public_url}{HOME}/sso/callback")
    except RateLimited:
        return _form(page, RateLimited("Too many sign-ins have been started. Try again in a minute, or use a key."))
    except ReachError as error:
        return _form(page, error)
    trip = {"sign_in": asdict(sign_in), "next": _destination(page.form.get("next", ""))}
    ticket = await sessions.keep(runtime, tenant, _TRIPS, trip, _TRIP_SECONDS)
    # A page, not a redirect: browsers hold a form's redirects to `form-action`, which allows only this site.
    return page.set_cookie(page.render("leaving", address=address), _TRIP_COOKIE, ticket, _TRIP_SECONDS)


async def from_issuer(page: Page) -> Response:
    ticket = page.request.cookies.get(_TRIP_COOKIE, "")
    if (trip := await sessions.take(page.runtime, _TRIPS, ticket)) is None:
        return _form(page, Unauthenticated("This sign-in was not started in this browser, or is over. Sign in again."))
    tenant, code = sessions.tenant_of(ticket), page.query("code")
    try:
        if not code:
            raise Unauthenticated("The identity provider did not sign you in. Try again, or ask an admin for access.")
        roles = page.runtime.snapshot(tenant).roles
        caller = await _issuer(page, tenant).finish_sign_in(
            SignIn(**trip["sign_in"]), state=page.query("state"), code=code, tenant=tenant, roles=roles
        )
    except ReachError as error:
        return _form(page, error, trip["next"])
    return await _enter(page, caller, trip["next"])


async def sign_out(page: Page) -> Response:
    await sessions.end(page.runtime, page.session.ticket)
    return page.set_cookie(redirect(f"{HOME}/sign-in"), COOKIE, "", 0)


ROUTES = [
    route("GET", "/sign-in", show, "anyone"),
    route("POST", "/sign-in", with_key, "anyone"),
    route("GET", "/link", with_link, "anyone"),
    route("POST", "/sso", to_issuer, "anyone"),
    route("GET", "/sso/callback", from_issuer, "anyone"),
    route("POST", "/sign-out", sign_out, "person"),
]
