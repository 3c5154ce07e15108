-- The ledger is the truth. `runs`, `partition_versions`, `requests` and `waits` are kept from it by
-- triggers, which also refuse entries that break a rule. Workers write through append() alone.
--
-- Error codes: PD001 superseded, PD002 position moved, PD003 request closed, PD004 stale write,
-- PD005 erased or unknown run, PD006 ledger behind its workflow, PD007 edit of history.

-- What `perdure migrate` grants to the workers' role, beyond reading and calling functions.
CREATE TABLE grants (
    relation text PRIMARY KEY,
    privileges text NOT NULL
);

CREATE FUNCTION current_tenant() RETURNS text LANGUAGE sql STABLE
    RETURN current_setting('perdure.tenant', true);

CREATE PROCEDURE isolate_tenants(relation regclass) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', relation);
    EXECUTE format('CREATE POLICY own_tenant ON %s USING (tenant = perdure.current_tenant())', relation);
END $$;

-- Open to every tenant's connection, so that a worker can visit each in turn. It holds names only.
CREATE TABLE tenants (
    tenant text PRIMARY KEY CHECK (tenant ~ '^[a-z0-9][a-z0-9_-]{0,62}$'),
    created_at timestamptz NOT NULL DEFAULT now()
);

-- Mixed with PERDURE_MASTER_KEY to make the tenant's key. Deleting the row destroys that key.
CREATE TABLE tenant_salts (
    tenant text PRIMARY KEY REFERENCES tenants,
    salt bytea NOT NULL CHECK (length(salt) = 32)
);

-- What workers have served, so that clients need no app code. Pipelines belong to no tenant.
CREATE TABLE pipelines (
    task_queue text,
    name text,
    description bytea NOT NULL,
    deployed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (task_queue, name)
);

CREATE TABLE runs (
    uid uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text NOT NULL REFERENCES tenants,
    number bigint GENERATED ALWAYS AS IDENTITY,
    id text NOT NULL,
    pipeline text NOT NULL,
    task_queue text NOT NULL,
    -- Keys the hashes of this run's payloads. Null once the run is erased.
    key bytea CHECK (length(key) = 32),
    status text NOT NULL DEFAULT 'running'
        CHECK (status IN ('running', 'completed', 'rejected', 'failed', 'cancelled')),
    opened boolean NOT NULL DEFAULT false,
    cancelling boolean NOT NULL DEFAULT false,
    -- A worker's sweep has seen that the run waits, and skips it until its next entry.
    asleep boolean NOT NULL DEFAULT false,
    epoch integer NOT NULL DEFAULT 0,
    head bigint NOT NULL DEFAULT 0,
    -- The entry at which the run was last retried.
    since bigint NOT NULL DEFAULT 0,
    -- In a fork, the last entry that was copied from its parent.
    inherited bigint NOT NULL DEFAULT 0,
    undone int8multirange NOT NULL DEFAULT '{}',
    -- Spent on model calls, rolled back or not.
    turns bigint NOT NULL DEFAULT 0,
    tokens bigint NOT NULL DEFAULT 0,
    created_at timestamptz NOT NULL DEFAULT now(),
    updated_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, id),
    UNIQUE (tenant, number)
) WITH (fillfactor = 70);
CREATE INDEX runs_under_way ON runs (tenant, task_queue, asleep) WHERE status = 'running';

-- Bytes, not jsonb: jsonb refuses NUL and half surrogates, and reorders keys.
CREATE TABLE payloads (
    run uuid NOT NULL,
    tenant text NOT NULL,
    hash bytea NOT NULL,
    body bytea NOT NULL,
    PRIMARY KEY (run, hash)
);
-- A body that fits a page stays in its row, compressed if that helps, and needs no second table and index.
ALTER TABLE payloads ALTER body SET STORAGE MAIN;

CREATE TABLE ledger (
    run uuid NOT NULL,
    seq bigint NOT NULL,
    at timestamptz NOT NULL,
    epoch integer NOT NULL,
    tenant text NOT NULL,
    kind text NOT NULL,
    position text COLLATE "C" NOT NULL,
    step text,
    agent text,
    -- Gathers entries that are looked up together, such as a run's effects or one VM's history.
    topic text COLLATE "C",
    -- Names and numbers only. Whatever a person, tool or model wrote is in the payload.
    facts jsonb NOT NULL,
    payload bytea,
    PRIMARY KEY (run, seq)
);
CREATE INDEX ledger_position ON ledger (run, position);
CREATE INDEX ledger_topic ON ledger (run, topic, seq) WHERE topic IS NOT NULL;
CREATE INDEX ledger_same_effect ON ledger (run, payload) WHERE topic = 'effect';
CREATE UNIQUE INDEX one_intent_for_each_effect ON ledger (run, position, epoch) WHERE topic = 'effect';

CREATE TABLE partitions (
    run uuid REFERENCES runs,
    tenant text NOT NULL,
    name text,
    owner text NOT NULL,
    PRIMARY KEY (run, name),
    UNIQUE (run, name, owner)
);

CREATE TABLE partition_versions (
    run uuid,
    tenant text NOT NULL,
    -- The partition's name, followed by item indexes inside an Each or a Team.
    name text COLLATE "C",
    version integer,
    seq bigint NOT NULL,
    base text NOT NULL,
    writer text NOT NULL,
    agent text,
    agent_version text NOT NULL,
    written_at timestamptz NOT NULL,
    input_hash text NOT NULL,
    prior_version integer,
    policy_version text NOT NULL,
    PRIMARY KEY (run, name, version),
    CONSTRAINT only_the_owner_writes FOREIGN KEY (run, base, writer) REFERENCES partitions (run, name, owner)
);

CREATE TABLE requests (
    id text PRIMARY KEY,
    tenant text NOT NULL,
    number bigint GENERATED ALWAYS AS IDENTITY,
    run uuid NOT NULL REFERENCES runs,
    seq bigint NOT NULL,
    kind text NOT NULL,
    status text NOT NULL DEFAULT 'open'
        CHECK (status IN ('open', 'approved', 'rejected', 'resolved', 'used', 'expired', 'void')),
    expires_at timestamptz
);
CREATE INDEX requests_inbox ON requests (tenant, number) WHERE status = 'open';
CREATE INDEX requests_run ON requests (run, status);

-- What a run sleeps on, other than requests.
CREATE TABLE waits (
    run uuid REFERENCES runs,
    tenant text NOT NULL,
    position text,
    seq bigint NOT NULL,
    blocked boolean NOT NULL,
    PRIMARY KEY (run, position)
);

CREATE TABLE vms (
    tenant text,
    id text,
    host text NOT NULL,
    token bigint NOT NULL DEFAULT 1,
    tier text NOT NULL DEFAULT 'hot',
    local_bytes bigint NOT NULL DEFAULT 0,
    stored_bytes bigint NOT NULL DEFAULT 0,
    running_seconds double precision NOT NULL DEFAULT 0,
    -- Counted up to reported_at.
    stored_byte_hours double precision NOT NULL DEFAULT 0,
    reported_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, id)
);

CALL isolate_tenants('tenant_salts');
CALL isolate_tenants('runs');
CALL isolate_tenants('payloads');
CALL isolate_tenants('ledger');
CALL isolate_tenants('partitions');
CALL isolate_tenants('partition_versions');
CALL isolate_tenants('requests');
CALL isolate_tenants('waits');
CALL isolate_tenants('vms');

INSERT INTO grants VALUES
    ('tenants', 'INSERT'),
    ('tenant_salts', 'INSERT'),
    ('pipelines', 'INSERT, UPDATE'),
    ('runs', 'INSERT (tenant, id, pipeline, task_queue, key), UPDATE (asleep)'),
    ('payloads', 'INSERT'),
    ('vms', 'INSERT, UPDATE');

CREATE FUNCTION refuse_edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME USING ERRCODE = 'PD007';
END $$;

CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON ledger
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_edit();
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON partition_versions
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_edit();
-- Payloads may be deleted, by erasure, but never changed.
CREATE TRIGGER append_only BEFORE UPDATE ON payloads
    FOR EACH STATEMENT EXECUTE FUNCTION refuse_edit();

-- Held until the transaction ends. All of a run's writes queue here, which orders its ledger.
CREATE FUNCTION lock_run(p_run uuid) RETURNS runs
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    r runs;
BEGIN
    SELECT * INTO r FROM runs WHERE uid = p_run AND tenant = current_tenant() FOR NO KEY UPDATE;
    IF r.key IS NULL THEN
        RAISE EXCEPTION 'the run is erased or unknown' USING ERRCODE = 'PD005';
    END IF;
    RETURN r;
END $$;

-- Appends entries, and returns the last one's number. Each guard that is not null must hold:
--   p_epoch  the run is under way in this epoch
--   p_after  the last live entry at p_position is this one (0: there is none). That entry's number
--            is an attempt's fencing token: whoever appends next at the position supersedes it.
--   p_clock  the ledger has reached this entry
CREATE FUNCTION append(
    p_run uuid, p_epoch integer, p_position text, p_after bigint, p_clock bigint,
    p_entries jsonb, p_hashes bytea[], p_bodies bytea[], OUT o_head bigint, OUT o_at timestamptz, OUT o_epoch integer
) LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    r runs := lock_run(p_run);
    e jsonb;
BEGIN
    IF p_epoch IS NOT NULL AND (p_epoch <> r.epoch OR r.status <> 'running') THEN
        RAISE EXCEPTION 'the run has moved on' USING ERRCODE = 'PD001';
    END IF;
    IF p_clock > r.head THEN
        RAISE EXCEPTION 'the ledger ends at %, before %', r.head, p_clock USING ERRCODE = 'PD006';
    END IF;
    IF p_after IS NOT NULL AND p_after <> (
        -- max(seq + 0) keeps the planner on the position index, off a backward scan of the whole run.
        SELECT coalesce(max(seq + 0), 0) FROM ledger
        WHERE run = p_run AND position = p_position AND (position ^@ '!' OR NOT seq <@ r.undone)
    ) THEN
        RAISE EXCEPTION 'the position has moved on' USING ERRCODE = 'PD002';
    END IF;

    FOR i IN 1..cardinality(p_hashes) LOOP
        INSERT INTO payloads VALUES (p_run, r.tenant, p_hashes[i], p_bodies[i]) ON CONFLICT DO NOTHING;
    END LOOP;
    o_head := r.head;
    o_at := clock_timestamp();
    o_epoch := r.epoch;
    FOR e IN SELECT jsonb_array_elements(p_entries) LOOP
        IF r.cancelling AND e->>'kind' IN ('intent', 'retry') AND NOT (e->>'position') ^@ '!' THEN
            RAISE EXCEPTION 'the run is being cancelled' USING ERRCODE = 'PD001';
        END IF;
        IF e->'facts' ? 'tokens' THEN
            r.turns := r.turns + 1;
            r.tokens := r.tokens + (e->'facts'->>'tokens')::bigint;
        END IF;
        o_head := o_head + 1;
        INSERT INTO ledger VALUES (
            p_run, o_head, o_at, r.epoch, r.tenant, e->>'kind', e->>'position', e->>'step', e->>'agent',
            e->>'topic', e->'facts', decode(e->>'payload', 'hex')
        );
    END LOOP;
    UPDATE runs SET head = o_head, updated_at = o_at, turns = r.turns, tokens = r.tokens, asleep = false
    WHERE uid = p_run;
END $$;

-- A fork's copied entries happened in its parent, so they set off none of the triggers below.
CREATE FUNCTION is_own(p_run uuid, p_seq bigint) RETURNS boolean LANGUAGE sql STABLE
    RETURN (SELECT p_seq > inherited FROM runs WHERE uid = p_run);

CREATE FUNCTION follow_run() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    CASE NEW.kind
    WHEN 'created' THEN
        UPDATE runs SET status = 'running', cancelling = false,
            pipeline = NEW.facts->>'pipeline', task_queue = NEW.facts->>'task_queue'
        WHERE uid = NEW.run AND NOT opened;
    WHEN 'started' THEN
        UPDATE runs SET opened = true WHERE uid = NEW.run AND NOT opened;
        INSERT INTO partitions SELECT NEW.run, NEW.tenant, * FROM jsonb_each_text(NEW.facts->'owners');
    WHEN 'resumed' THEN
        UPDATE runs SET status = 'running', since = NEW.seq WHERE uid = NEW.run AND status = 'failed';
    WHEN 'cancel' THEN
        UPDATE runs SET status = 'running', cancelling = true WHERE uid = NEW.run;
    WHEN 'ended' THEN
        UPDATE runs SET status = NEW.facts->>'status', cancelling = false
        WHERE uid = NEW.run AND status = 'running';
    ELSE -- rollback, fork
        UPDATE runs SET status = 'running', cancelling = false, epoch = epoch + 1, since = NEW.seq,
            undone = undone + (NEW.facts->>'undone')::int8multirange
        WHERE uid = NEW.run AND opened;
    END CASE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the run is in no state for a % entry', NEW.kind USING ERRCODE = 'PD001';
    END IF;
    DELETE FROM waits WHERE run = NEW.run;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_run AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('created', 'started', 'resumed', 'cancel', 'ended', 'rollback', 'fork'))
    EXECUTE FUNCTION follow_run();

CREATE FUNCTION follow_write() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_name text := NEW.facts->>'partition';
    v_prior integer := (NEW.facts->>'prior')::integer;
    v_current integer;
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    SELECT max(version) INTO v_current FROM partition_versions
    WHERE run = NEW.run AND name = v_name AND NOT seq <@ (SELECT undone FROM runs WHERE uid = NEW.run);
    IF v_prior IS DISTINCT FROM v_current THEN
        RAISE EXCEPTION '% is at version %, not %', v_name, v_current, v_prior USING ERRCODE = 'PD004';
    END IF;
    INSERT INTO partition_versions VALUES (
        NEW.run, NEW.tenant, v_name, (NEW.facts->>'version')::integer, NEW.seq, split_part(v_name, '[', 1),
        substring(NEW.step FROM '^[^[#]+'), NEW.agent, NEW.facts->>'agent_version', NEW.at,
        NEW.facts->>'input_hash', v_prior, NEW.facts->>'policy'
    );
    RETURN NULL;
END $$;

CREATE TRIGGER follow_write AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind = 'write') EXECUTE FUNCTION follow_write();

-- One decision stands, only before the deadline; and an approval is used by one intent.
CREATE FUNCTION follow_request() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_id text := NEW.facts->>'request';
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    CASE NEW.kind
    WHEN 'request' THEN
        INSERT INTO requests (id, tenant, run, seq, kind, expires_at) VALUES (
            v_id, NEW.tenant, NEW.run, NEW.seq, NEW.facts->>'kind',
            NEW.at + make_interval(secs => (NEW.facts->>'expires')::double precision)
        );
    WHEN 'decision' THEN
        UPDATE requests SET status = NEW.facts->>'status'
        WHERE id = v_id AND run = NEW.run AND status = 'open' AND (expires_at IS NULL OR NEW.at < expires_at);
    WHEN 'expired' THEN
        UPDATE requests SET status = 'expired'
        WHERE id = v_id AND run = NEW.run AND status = 'open' AND NEW.at >= expires_at;
    WHEN 'void' THEN
        UPDATE requests SET status = 'void'
        WHERE id = v_id AND run = NEW.run AND status IN ('open', 'approved', 'resolved');
    ELSE -- used
        UPDATE requests SET status = 'used' WHERE id = v_id AND run = NEW.run AND status = 'approved';
    END CASE;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the request % takes no % entry now', v_id, NEW.kind USING ERRCODE = 'PD003';
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_request AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('request', 'decision', 'expired', 'void', 'used')) EXECUTE FUNCTION follow_request();

CREATE FUNCTION follow_wait() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM waits WHERE run = NEW.run AND position = NEW.position;
    IF NEW.kind <> 'continued' AND is_own(NEW.run, NEW.seq) THEN
        INSERT INTO waits VALUES (NEW.run, NEW.tenant, NEW.position, NEW.seq, NEW.kind = 'blocked');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_wait AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('waiting', 'blocked', 'continued')) EXECUTE FUNCTION follow_wait();

-- Fills a new run with its parent's first p_head entries. The caller has stored the payloads again
-- under the fork's own key: p_old[i] became p_new[i].
CREATE FUNCTION inherit(p_run uuid, p_parent uuid, p_head bigint, p_old bytea[], p_new bytea[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = perdure, pg_temp AS $$
DECLARE
    parent runs := lock_run(p_parent);
BEGIN
    UPDATE runs SET head = p_head, inherited = p_head, opened = true, epoch = parent.epoch, undone = parent.undone
    WHERE uid = p_run AND tenant = parent.tenant AND head = 0 AND p_head <= parent.head;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'only a new run can inherit' USING ERRCODE = 'PD001';
    END IF;
    INSERT INTO partitions SELECT p_run, tenant, name, owner FROM partitions WHERE run = p_parent;
    INSERT INTO ledger
    SELECT p_run, seq, at, epoch, tenant, kind, position, step, agent, topic, facts, hashes.new
    FROM ledger LEFT JOIN unnest(p_old, p_new) AS hashes (old, new) ON hashes.old = payload
    WHERE run = p_parent AND seq <= p_head;
    INSERT INTO partition_versions
    SELECT p_run, tenant, name, version, seq, base, writer, agent, agent_version, written_at, input_hash,
        prior_version, policy_version
    FROM partition_versions WHERE run = p_parent AND seq <= p_head;
END $$;
