-- Who may call the HTTP API, and the notifications that are still to be sent.

CREATE TABLE api_tokens (
    id text PRIMARY KEY,
    tenant text NOT NULL REFERENCES tenants ON DELETE CASCADE,
    hash bytea NOT NULL UNIQUE,
    name text NOT NULL,
    roles text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz
);

CREATE TABLE console_sessions (
    hash bytea PRIMARY KEY,
    tenant text NOT NULL,
    token text NOT NULL REFERENCES api_tokens ON DELETE CASCADE,
    expires_at timestamptz NOT NULL
);

-- A webhook's secret is derived from its tenant's key, and is stored nowhere.
CREATE TABLE webhooks (
    id text PRIMARY KEY,
    tenant text NOT NULL REFERENCES tenants ON DELETE CASCADE,
    url text NOT NULL,
    events text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (tenant, url)
);

-- The outbox. A row commits with the ledger entry that it tells of, and goes once a receiver has taken it.
CREATE TABLE deliveries (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
    tenant text NOT NULL,
    webhook text NOT NULL REFERENCES webhooks ON DELETE CASCADE,
    event text NOT NULL,
    run uuid NOT NULL,
    seq bigint NOT NULL,
    attempts integer NOT NULL DEFAULT 0,
    -- Null once the attempts are used up.
    due_at timestamptz DEFAULT now(),
    last_error text
);
CREATE INDEX deliveries_due ON deliveries (webhook, due_at);

CALL isolate_tenants('api_tokens');
CALL isolate_tenants('console_sessions');
CALL isolate_tenants('webhooks');
CALL isolate_tenants('deliveries');

INSERT INTO grants VALUES
    ('api_tokens', 'INSERT, DELETE'),
    ('console_sessions', 'INSERT, DELETE'),
    ('webhooks', 'INSERT, DELETE'),
    ('deliveries', 'UPDATE (attempts, due_at, last_error), DELETE');

CREATE FUNCTION queue_deliveries() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_event text := CASE NEW.kind WHEN 'request' THEN 'request.opened' ELSE 'run.ended' END;
    v_webhook text;
BEGIN
    -- The lock keeps a webhook that is being removed from failing the run's own transaction.
    FOR v_webhook IN
        SELECT id FROM webhooks WHERE tenant = NEW.tenant AND v_event = ANY(events) AND is_own(NEW.run, NEW.seq)
        FOR KEY SHARE
    LOOP
        INSERT INTO deliveries (tenant, webhook, event, run, seq)
        VALUES (NEW.tenant, v_webhook, v_event, NEW.run, NEW.seq);
        PERFORM pg_notify('perdure_deliveries', NEW.tenant || ' ' || v_webhook);
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER queue_deliveries AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('request', 'ended')) EXECUTE FUNCTION queue_deliveries();
