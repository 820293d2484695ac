"""On Postgres, an index serves only the queries that name its second column.

For a tenant of which it has no statistics, Postgres expects one row. Then any index that starts with the tenant looks
as good as the primary key, and a look-up by id may read all the tenant's rows.
"""

from alembic import op

revision = "0006"
down_revision = "0005"

INDEXES = {
    "calls_age": ("calls", "updated_at"),
    "calls_status": ("calls", "status", "call_id"),
    "calls_user_id": ("calls", "user_id", "call_id"),
    "calls_trace_id": ("calls", "trace_id", "call_id"),
    "state_expiry": ("state", "expires_at"),
    "runs_user_id": ("runs", "user_id", "run_id"),
    "run_keys_run_id": ("run_keys", "run_id"),
}


def upgrade():
    if op.get_bind().dialect.name != "postgresql":
        return
    for name, (table, *columns) in INDEXES.items():
        op.drop_index(name)
        op.execute(f"CREATE INDEX {name} ON {table} (tenant_id, {', '.join(columns)}) WHERE {columns[0]} IS NOT NULL")
