"""A waiting run becomes due when its call ends, so that nothing has to look through those that still wait."""

from alembic import op

revision = "0005"
down_revision = "0002"

OPEN = "('running', 'pending_approval')"
ENDS = f"FOR EACH ROW WHEN (OLD.status IN {OPEN} AND NEW.status NOT IN {OPEN})"
WAKE = "UPDATE runs SET due = NEW.updated_at WHERE waiting_on = NEW.call_id AND tenant_id = NEW.tenant_id;"
WAKE_EARLIER = f"""
    UPDATE runs SET due = updated_at WHERE waiting_on IS NOT NULL AND (cancelling OR NOT EXISTS (
        SELECT 1 FROM calls WHERE calls.tenant_id = runs.tenant_id AND call_id = waiting_on AND calls.status IN {OPEN}
    ))
"""


def upgrade():
    trigger = f"CREATE TRIGGER wake_run AFTER UPDATE OF status ON calls {ENDS}"
    if op.get_bind().dialect.name != "postgresql":
        op.execute(f"{trigger} BEGIN {WAKE} END")
        op.execute(WAKE_EARLIER)
        return
    op.execute(f"CREATE FUNCTION wake_run() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {WAKE} RETURN NULL; END $$")
    op.execute(f"{trigger} EXECUTE FUNCTION wake_run()")
    # The tables' owner sees every tenant's rows only while the policies are not forced.
    for table in ("calls", "runs"):
        op.execute(f"ALTER TABLE {table} NO FORCE ROW LEVEL SECURITY")
    op.execute(WAKE_EARLIER)
    for table in ("calls", "runs"):
        op.execute(f"ALTER TABLE {table} FORCE ROW LEVEL SECURITY")
