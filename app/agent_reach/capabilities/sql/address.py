"""A database URL, taken apart. Drivers get these fields and never the URL, so no option in it can reach them."""

import re
import ssl
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

from agent_reach.config.document import Place
from agent_reach.config.problems import suggest
from agent_reach.outbound.certificates import read_certificates
from agent_reach.outbound.hosts import HostNotGranted
from agent_reach.outbound.site import Site

_DRIVERS = {"postgresql": "asyncpg", "mysql": "asyncmy", "sqlite": "sqlite3"}
_DIALECTS = {"postgres": "postgresql", "mariadb": "mysql"} | {name: name for name in _DRIVERS}
# URLs are often shared with an application that names its own driver. Ours speaks the same protocol.
_SAME_PROTOCOL = {
    "postgresql": ("psycopg", "psycopg2", "pg8000"),
    "mysql": ("pymysql", "aiomysql", "mysqldb", "mysqlconnector", "mariadbconnector"),
    "sqlite": ("pysqlite", "aiosqlite"),
}
_EXTRAS = {"postgresql": "postgres", "mysql": "mysql"}
_PORTS = {"postgresql": 5432, "mysql": 3306}
_SOCKET_OPTIONS = {"postgresql": "host", "mysql": "unix_socket"}
_SETTINGS = {"postgresql": ("application_name", "options"), "mysql": ()}
_TLS_MODES = ("disable", "prefer", "require", "verify-ca", "verify-full")
_HOST = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]*|[0-9A-Fa-f:.]+")


@dataclass(frozen=True, slots=True)
class Address:
    dialect: str = "postgresql"
    database: str = ""
    host: str = ""
    port: int = 0
    socket: str | None = None
    user: str = ""
    password: str = field(default="", repr=False)
    sslmode: str = "prefer"
    ca: bytes | None = None
    settings: tuple[tuple[str, str], ...] = ()

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.dialect}://{f'{host}:{self.port}' if host else ''}/{self.database}"

    def tls(self) -> ssl.SSLContext | None:
        """Made here because a driver's own would present the client certificate of the account that we run as."""
        if self.sslmode == "disable" or self.socket:
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = self.sslmode == "verify-full"
        if self.ca:
            context.load_verify_locations(cadata=self.ca.decode())
        elif self.sslmode.startswith("verify"):
            context.load_default_certs()
        else:
            context.verify_mode = ssl.CERT_NONE
        return context


class _Refused(Exception):
    pass


def read_address(text: str, ca: str | None, site: Site, place: Place) -> Address:
    """After a problem, or with its variable unset, this is an empty address that connects nowhere."""
    try:
        url = make_url(text)
    except ArgumentError, ValueError:
        (place / "url").problem("write the URL as postgresql://user:password@host/database, or likewise mysql://")
        return Address()
    site.masker.add(url.password or "")
    scheme, _, driver = url.drivername.partition("+")
    dialect = _DIALECTS.get(scheme)
    try:
        if dialect is None:
            raise _Refused(f"'{scheme}' is not a database that we can reach; {suggest(scheme, _DIALECTS)}")
        if driver not in ("", _DRIVERS[dialect], *_SAME_PROTOCOL[dialect]):
            raise _Refused(f"a URL cannot choose the driver; write {scheme}:// with no '+{driver}'")
        if not find_spec(_DRIVERS[dialect]):
            raise _Refused(f"the driver is not installed; run pip install 'agent-reach[{_EXTRAS[dialect]}]'")
        address = _file(url, site) if dialect == "sqlite" else _server(url, dialect, site, bool(ca))
    except (_Refused, HostNotGranted) as refused:
        (place / "url").problem(str(refused))
        return Address(dialect or "postgresql")
    return replace(address, ca=read_certificates(ca, site, place / "ca"))


def _file(url: URL, site: Site) -> Address:
    if site.tenant:
        raise _Refused("a tenant's file cannot name a SQLite database; the operator can define it and grant its tools")
    if url.host or url.query or url.database in (None, "", ":memory:"):
        raise _Refused("write sqlite:///relative/path.db or sqlite:////absolute/path.db, with no options")
    folder = Path(site.resources.settings.config)
    return Address("sqlite", str(((folder if folder.is_dir() else Path()) / str(url.database)).absolute()))


def _server(url: URL, dialect: str, site: Site, private_ca: bool) -> Address:
    options = {name: value if isinstance(value, str) else value[-1] for name, value in url.query.items()}
    if dialect == "mysql" and options.get("charset") in ("utf8", "utf8mb4"):
        del options["charset"]  # what we speak anyway
    known = ["sslmode", *_SETTINGS[dialect], *([] if site.tenant else [_SOCKET_OPTIONS[dialect]])]
    for name in options:
        if name not in known:
            raise _Refused(f"the URL option '{name}' is not allowed; the options are {', '.join(known)}")
    sslmode = options.pop("sslmode", "verify-full" if private_ca else "prefer")
    if sslmode not in _TLS_MODES:
        raise _Refused(f"unknown sslmode '{sslmode}'; {suggest(sslmode, _TLS_MODES)}")
    if private_ca and sslmode in ("disable", "prefer"):
        raise _Refused(f"with sslmode={sslmode} the `ca` would not be checked; leave the option out")
    socket = options.pop(_SOCKET_OPTIONS[dialect], None)
    host, port = url.host or "", url.port or _PORTS[dialect]
    if not socket:
        if not _HOST.fullmatch(host) or not 0 < port < 65536:
            raise _Refused("the URL needs one host name and no socket; percent-encode any @ in the password")
        site.hosts.check(host, port)
    # A driver fills these in from the environment or from ~/.pgpass, which are the operator's.
    if not url.username or not url.database:
        raise _Refused(f"the URL needs a user and a database, as in {dialect}://user:password@host/database")
    password, settings = url.password or "", tuple(sorted(options.items()))
    return Address(dialect, url.database, host, port, socket, url.username, password, sslmode, None, settings)
