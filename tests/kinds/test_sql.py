import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest

from tests.kinds.parts import error_of, service
from tests.store import test_postgres
from tests.support.programs import free_port

pgbouncer_url = test_postgres.pgbouncer_url

STOCK = """
create table stock (sku varchar(40) primary key, quantity bigint, note text);
insert into stock values ('A', 5, null), ('0123', 9007199254740993, '茶'), ('C', 0, null);
"""
MANY = (
    "with recursive n(i) as (select 1 union all select i + 1 from n where i < 900) select a.i from n a, n b, n c, n d"
)
SLOW = MANY.replace("select a.i", "select sum(a.i + b.i + c.i + d.i)")
ADD = {
    "level": "write",
    "input": {"sku": "string"},
    "request": {"statement": "insert into stock values (:sku, 1, null)"},
}


@dataclass
class Db:
    name: str
    url: str
    run: object
    platform: object

    def count(self):
        return int(self.run("select count(*) from stock"))

    def serve(self, url=None, settings=None, **capabilities):
        """A capability may be just its statement. SQLite is for the operator's files alone."""
        specs = {
            name: {"request": {"statement": it}} if isinstance(it, str) else it for name, it in capabilities.items()
        }
        name = f"capabilities/{'' if self.name == 'sqlite' else 'acme/'}db.yaml"
        file = service("sql", {"url": "${ACME_DB}", "pool": 2}, **specs)
        return self.platform({name: file}, env={"ACME_DB": url or self.url}, **settings or {})


@pytest.fixture(scope="session")
def postgres_shop(postgres_server):
    return postgres_server.create_database()


@pytest.fixture(params=["postgres", "mariadb", "sqlite"])
def db(request, platform, tmp_path):
    if request.param == "sqlite":

        def run(statement):
            with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
                return connection.execute(statement).fetchone()[0]

        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            connection.executescript(STOCK)
        return Db("sqlite", f"sqlite:///{tmp_path}/shop.db", run, platform)
    server = request.getfixturevalue(f"{request.param}_server")
    url = request.getfixturevalue("postgres_shop") if request.param == "postgres" else server.create_database()
    server.sql(f"drop table if exists stock; {STOCK}", url)
    return Db(request.param, url, lambda statement: server.sql(statement, url), platform)


def only(*names):
    return pytest.mark.parametrize("db", names, indirect=True)


async def test_arguments_are_bound_and_rows_come_back_as_objects(db):
    server = await db.serve(
        by_sku={
            "input": {"sku": "string", "note": {"type": "string", "optional": True}},
            "request": {
                "statement": "select quantity, note, ' :x; 5%' as note from stock -- or :y\n"
                "where sku = :sku and (note = :note or :note is null);"
            },
        },
        like={
            "input": {"start": "string"},
            "request": {"statement": "select sku from stock where sku like :p", "parameters": {"p": "{{ start }}%"}},
        },
    )
    row = {"quantity": 9007199254740993, "note": "茶", "note_2": " :x; 5%"}
    assert await server.result("db__by_sku", {"sku": "0123"}) == {"rows": [row], "truncated": False}
    assert await server.result("db__by_sku", {"sku": "\\' or '1'='1"}) == {"rows": [], "truncated": False}
    response = await server.invoke("db__like", {"start": "01"})
    assert response.json()["result"]["rows"] == [{"sku": "0123"}]
    trace = await server.get(f"/v1/traces/{response.headers['x-trace-id']}", await server.key(approver=True))
    assert "sku like :p" in trace.text and "secret-of-maria" not in trace.text


async def test_size_and_time_are_bounded_and_the_pool_lives_on(db):
    huge = "select zeroblob(2000000) as x" if db.name == "sqlite" else "select repeat('x', 2000000) as x"
    server = await db.serve(
        settings={"max_reply_bytes": 100_000},
        endless={"request": {"statement": MANY, "max_rows": 3}},
        all={"request": {"statement": "select sku from stock", "max_rows": 3}},
        huge=huge,
        slow={
            "request": {"statement": SLOW},
            "timeouts": {"read": 0.1},
            "retry": {"times": 0},
        },
        cut={"request": {"statement": SLOW}, "timeouts": {"read": 0.5, "total": 0.05}},
    )
    endless = await server.result("db__endless")
    assert len(endless["rows"]) == 3 and endless["truncated"]
    for _ in range(3):
        assert (await error_of(server, "db__huge"))["type"] == "reply_too_large"
    assert (await error_of(server, "db__slow"))["type"] == "timeout"
    for _ in range(3):
        assert (await error_of(server, "db__cut"))["type"] == "timeout"
    results = await asyncio.gather(*(server.result("db__all") for _ in range(8)))
    assert all(len(result["rows"]) == 3 and not result["truncated"] for result in results)


async def test_the_database_holds_a_read_to_reading_and_a_write_commits_once(db):
    server = await db.serve(add=ADD, wipe="delete from stock")
    assert await server.result("db__add", {"sku": "N"}) == {"rows": [], "truncated": False, "affected": 1}
    assert (await error_of(server, "db__add", {"sku": "N"}))["type"] == "business_error"
    refused = await error_of(server, "db__wipe")
    assert refused["type"] == "business_error" and "read" in refused["message"].lower()
    await server.result("db__add", {"sku": "O"})
    assert db.count() == 5


@only("postgres", "sqlite")
async def test_a_write_is_whole_even_when_the_rows_that_it_returns_are_cut(db):
    statement = "update stock set quantity = 7 returning quantity"
    server = await db.serve(set={"level": "write", "request": {"statement": statement, "max_rows": 1}})
    assert await server.result("db__set") == {"rows": [{"quantity": 7}], "truncated": True, "affected": 3}
    assert int(db.run("select sum(quantity) from stock")) == 21


@only("postgres")
async def test_postgres_types_go_in_from_json_and_come_out_exact(db):
    db.run("drop type if exists mood; create type mood as enum ('calm')")
    cases = {
        "id": ("uuid", "0b0e7c1e-3a55-4d5c-9f57-5a1f0c9d2e11"),
        "price": ("numeric", 19.99),
        "wide": ("numeric", "12345678901234567890.12"),
        "at": ("timestamptz", "2027-01-02T03:04:05+00:00"),
        "days": ("date[]", ["2027-01-02"]),
        "blob": ("bytea", "/wA="),
        "doc": ("jsonb", {"a": [1, None]}),
        "span": ("interval", "1 mon 2 days"),
        "small": ("real", 1.1),
        "mood": ("mood", "calm"),
        "n": ("int", 2),
    }
    statement = "select " + ", ".join(f'cast(:{name} as {kind}) as "{name}"' for name, (kind, _) in cases.items())
    server = await db.serve(echo={"input": {name: {} for name in cases}, "request": {"statement": statement}})
    values = {name: value for name, (_, value) in cases.items()}
    assert (await server.result("db__echo", values))["rows"] == [values]
    for wrong in ({"n": 2.5}, {"at": "today"}):
        assert (await error_of(server, "db__echo", values | wrong))["type"] == "invalid_arguments"
    assert (await error_of(server, "db__echo", values | {"id": "7"}))["type"] == "business_error"


@only("postgres")
@pytest.mark.parametrize("levels", [201, 5000])
async def test_a_json_column_that_is_nested_too_deeply_is_the_backends_error(db, levels):
    doc = f"cast(repeat('[', {levels}) || repeat(']', {levels}) as jsonb) as doc"
    add = {"level": "write", "request": {"statement": f"insert into stock values ('D', 1, null) returning {doc}"}}
    server = await db.serve(deep=f"select {doc}", add=add)
    error = await error_of(server, "db__deep")
    assert (error["type"], "200 levels" in error["message"]) == ("backend_error", True)
    error = await error_of(server, "db__add")
    assert (error["type"], "Nothing was changed" in error["message"], db.count()) == ("business_error", True, 3)


@only("mariadb")
async def test_mysql_types_come_out_exact_and_a_change_that_cannot_be_undone_is_unknown(db):
    db.run("create table old (id int primary key) engine=MyISAM")
    server = await db.serve(
        types="select 19.99 as price, cast('2027-01-02 03:04:05' as datetime) as at, "
        "time('-25:00:01') as t, x'ff00' as b",
        half={"level": "write", "request": {"statement": "insert into old values (1), (1)"}},
    )
    row = {"price": 19.99, "at": "2027-01-02T03:04:05", "t": "-25:00:01", "b": "/wA="}
    assert (await server.result("db__types"))["rows"] == [row]
    assert (await error_of(server, "db__half"))["type"] == "outcome_unknown"
    assert db.run("select count(*) from old") == "1"


@asynccontextmanager
async def cutting(url, after, forgotten=()):
    """A proxy that passes on the first message that has `after` in it, and hangs up in place of the answer.

    Once `forgotten` has an item, the connections that were open by then carry nothing.
    """
    port, armed = urlsplit(url).port, [True]

    async def serve(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", port)
        cut, known = [], len(forgotten)

        async def carry(source, target):
            with closing(writer), closing(requests), suppress(OSError):
                while (data := await source.read(65536)) and not (cut and source is answers):
                    if source is reader and armed and after in data.lower():
                        cut.append(armed.pop())
                    if len(forgotten) == known:
                        target.write(data)

        await asyncio.gather(carry(reader, requests), carry(answers, writer))

    proxy = await asyncio.start_server(serve, "127.0.0.1", 0)
    with closing(proxy):
        yield url.replace(f":{port}/", f":{proxy.sockets[0].getsockname()[1]}/")


@only("postgres", "mariadb")
async def test_a_commit_whose_answer_is_lost_is_unknown_and_not_repeated(db):
    async with cutting(db.url, b"commit\x00" if db.name == "postgres" else b"\x03commit") as url:
        server = await db.serve(url, add=ADD)
        assert (await error_of(server, "db__add", {"sku": "N"}))["type"] == "outcome_unknown"
        assert db.count() == 4
        assert (await server.result("db__add", {"sku": "O"}))["affected"] == 1


@only("postgres", "mariadb")
async def test_a_write_that_breaks_off_before_its_commit_is_tried_again(db):
    async with cutting(db.url, b"insert into") as url:
        assert (await (await db.serve(url, add=ADD)).result("db__add", {"sku": "N"}))["affected"] == 1
    assert db.count() == 4


@only("postgres", "mariadb")
async def test_a_database_that_is_down_or_will_not_encrypt_has_done_nothing(db):
    for url in (db.url.replace(str(urlsplit(db.url).port), str(free_port()), 1), f"{db.url}?sslmode=require"):
        error = await error_of(await db.serve(url, add=ADD), "db__add", {"sku": "N"})
        assert error["type"] == "backend_unavailable" and "secret-of-maria" not in error["message"]
    assert db.count() == 3


async def test_postgres_works_through_pgbouncer_in_transaction_mode(
    platform, pgbouncer_url, postgres_server, postgres_url
):
    postgres_server.sql(f"create type mood as enum ('calm'); {STOCK}", postgres_url)
    file = service("sql", {"url": pgbouncer_url}, add=ADD, get={"request": {"statement": "select '{calm}'::mood[] m"}})
    server = await platform({"capabilities/acme/db.yaml": file})

    async def work(sku):
        assert (await server.result("db__add", {"sku": sku}))["affected"] == 1
        assert (await server.result("db__get"))["rows"] == [{"m": ["calm"]}]

    await asyncio.gather(*(work(f"N{n}") for n in range(12)))


@only("postgres")
async def test_a_url_with_no_password_does_not_borrow_the_operators(db, postgres_server, monkeypatch):
    role = f"guarded_{free_port()}"
    db.run(f"create role {role} login password 'operators-own'")
    rules = postgres_server.folder / "data" / "pg_hba.conf"
    rules.write_text(f"host all {role} 127.0.0.1/32 scram-sha-256\n{rules.read_text()}")
    db.run("select pg_reload_conf()")
    monkeypatch.setenv("PGPASSWORD", "operators-own")
    server = await db.serve(db.url.replace("postgres@", f"{role}@"), echo="select 1")
    assert "password authentication failed" in (await error_of(server, "db__echo"))["message"]
    server = await db.serve(
        db.url.replace("postgres@", f"{role}:operators-own@"), echo="select 'operators' || '-own' a"
    )
    assert (await server.result("db__echo"))["rows"] == [{"a": "***"}]


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("select 1 where id = :sku::uuid", "cast(:sku as uuid)"),
        ("select 1 where a = :skuu", "did you mean 'sku'"),
        ("select 1 where a = '{{ sku }}'", "not a template"),
        ("select 1 where a like '%:sku%'", "only text"),
        ("select 1 where a = $1", "binds nothing"),
        ("select 1 where a in (:ids)", "any(:ids)"),
        ("select $$;$$; delete from stock", "one statement"),
        ("commit", "cannot start with"),
        ("/* select */ copy stock to stdout", "cannot start with"),
        ("drop table stock", "level: destructive"),
    ],
)
def test_a_mistaken_statement_is_a_load_error_that_gives_the_fix(problems, statement, said):
    spec = {"input": {"sku": "string", "ids": "array"}, "request": {"statement": statement}}
    (found,) = problems({"capabilities/acme/db.yaml": service("sql", {"url": "postgres://u@127.0.0.1/d"}, get=spec)})
    assert said in found


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("sqlite:///shop.db", "cannot name a SQLite"),
        ("sqlite+aiosqlite://127.0.0.1/shop.db", "cannot name a SQLite"),
        ("postgresql://u:password1@db.example/d", "db.example:5432 is not granted"),
        ("mysql://u:password1@db.example/d", "db.example:3306 is not granted"),
        ("postgresql://u:password1@/d", "no socket"),
        ("postgresql://u@%2Fsome%2Ffolder/d", "no socket"),
        ("postgresql://u@127.0.0.1,db.example/d", "one host"),
        ("postgresql://127.0.0.1/d", "needs a user"),
        ("postgresql+os://u@127.0.0.1/d", "cannot choose the driver"),
        ("mssql+pyodbc://u@127.0.0.1/d", "not a database that we can reach"),
        *[
            (f"postgresql://u@127.0.0.1/d?{option}=x", f"'{option}' is not allowed")
            for option in ("host", "hostaddr", "port", "dsn", "passfile", "service", "sslkey", "sslrootcert", "plugin")
        ],
        *[
            (f"mariadb://u@127.0.0.1/d?{option}=x", f"'{option}' is not allowed")
            for option in ("host", "unix_socket", "read_default_file", "local_infile", "init_command", "charset")
        ],
    ],
)
def test_a_tenants_url_names_nothing_beyond_its_grant(problems, url, said):
    file = service("sql", {"url": url}, get={"request": {"statement": "select 1"}})
    (found,) = problems({"capabilities/acme/db.yaml": file})
    assert said in found and "password1" not in found


@pytest.mark.parametrize("scheme", ["postgresql+psycopg2", "mysql+pymysql"])
def test_a_url_may_name_the_driver_that_another_application_uses(problems, scheme):
    file = service("sql", {"url": f"{scheme}://u@127.0.0.1/d"}, one={"request": {"statement": "select 1"}})
    assert problems({"capabilities/acme/db.yaml": file}) == []


@only("postgres", "mariadb")
async def test_a_connection_that_died_while_idle_is_replaced_without_a_retry(db):
    own = "pg_backend_pid()" if db.name == "postgres" else "connection_id()"
    server = await db.serve(who=f"select {own} as id", add=ADD | {"retry": {"times": 0}})
    first = await server.result("db__who")
    assert await server.result("db__who") == first
    ours = first["rows"][0]["id"]
    db.run(f"select pg_terminate_backend({ours}, 5000)" if db.name == "postgres" else f"kill {ours}")
    assert (await server.result("db__add", {"sku": "N"}))["affected"] == 1
    assert db.count() == 4 and await server.result("db__who") != first


@only("postgres")
async def test_no_more_connections_are_opened_than_the_pool_allows(db):
    server = await db.serve(who="select pg_backend_pid() as id from pg_sleep(0.02)")
    results = await asyncio.gather(*(server.result("db__who") for _ in range(10)))
    assert len({result["rows"][0]["id"] for result in results}) <= 2


@only("postgres")
async def test_connections_that_a_firewall_has_forgotten_cost_one_wait_between_them(db, monkeypatch):
    monkeypatch.setattr("agent_reach.capabilities.sql.database._GRACE", 0.3)
    async with cutting(db.url, b"never", forgotten := []) as url:
        add = ADD | {"retry": {"times": 0}, "timeouts": {"read": 0.3}}
        server = await db.serve(url, add=add, nap="select 1 from pg_sleep(0.02)")
        await asyncio.gather(server.result("db__nap"), server.result("db__nap"))
        forgotten.append(True)
        await server.result("db__add", {"sku": "N"})
    assert db.count() == 4


@only("sqlite")
async def test_regexp_takes_any_column_and_any_pattern_in_linear_time(db):
    statement = f"select sku from stock where quantity regexp '^5$' and not '{'a' * 60}!' regexp '(a+)+$'"
    assert (await (await db.serve(find=statement)).result("db__find"))["rows"] == [{"sku": "A"}]


async def test_a_write_that_runs_out_of_time_before_its_commit_is_unknown_only_if_it_may_stand(db):
    statement = f"insert into stock select 'Z', ({SLOW}), null"
    slow = {"level": "write", "request": {"statement": statement}, "timeouts": {"read": 1, "total": 0.4}}
    server = await db.serve(slow=slow, connect="select 1")
    await server.result("db__connect")
    assert (await error_of(server, "db__slow"))["type"] == ("outcome_unknown" if db.name == "mariadb" else "timeout")
    assert db.count() == 3


@only("sqlite")
async def test_a_commit_that_outlasts_the_total_timeout_is_unknown(db, monkeypatch):
    monkeypatch.setattr("agent_reach.capabilities.sql.sqlite.Sqlite.commit", lambda *_: asyncio.sleep(9))
    server = await db.serve(add=ADD | {"timeouts": {"total": 0.4}}, connect="select 1")
    await server.result("db__connect")
    assert (await error_of(server, "db__add", {"sku": "N"}))["type"] == "outcome_unknown"
