-- What model calls have cost, in dollars.

ALTER TABLE tenant_limits
    ADD cost_per_day numeric CHECK (cost_per_day >= 0),
    -- Spent on that UTC day. It is counted only while there is a limit.
    ADD cost_day date,
    ADD cost numeric NOT NULL DEFAULT 0;

-- Sums of the ledger's model calls. Each run has its own rows, so runs never wait for each other here.
CREATE TABLE spending (
    run uuid NOT NULL,
    tenant text NOT NULL,
    day date NOT NULL,
    model text NOT NULL,
    calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    prompt_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    completion_tokens bigint NOT NULL,
    thinking_tokens bigint NOT NULL,
    cost numeric NOT NULL,
    dearest_call numeric NOT NULL,
    PRIMARY KEY (run, day, model)
) WITH (fillfactor = 70);
CREATE INDEX spending_days ON spending (tenant, day);
-- They hold no content, and erasing a run must not free what it has spent.
INSERT INTO erasure_exemptions VALUES ('spending', 'run');

-- What each call that is under way may yet cost. Only calls under a cap have a row.
CREATE TABLE cost_holds (
    run uuid NOT NULL,
    tenant text NOT NULL,
    position text COLLATE "C" NOT NULL,
    epoch integer NOT NULL,
    dollars numeric NOT NULL,
    until timestamptz NOT NULL,
    PRIMARY KEY (run, position)
);
CREATE INDEX cost_holds_tenant ON cost_holds (tenant);

CALL isolate_tenants('spending');
CALL isolate_tenants('cost_holds');
INSERT INTO grants VALUES ('cost_holds', 'INSERT, DELETE');

CREATE FUNCTION count_cost() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    f jsonb := NEW.facts;
    v_day date := (NEW.at AT TIME ZONE 'UTC')::date;
    v_cost numeric := f->>'cost';
    v_prompt bigint := coalesce(f->>'prompt_tokens', f->>'spent_prompt_tokens', '0');
    v_completion bigint := CASE WHEN v_prompt > 0 AND f ? 'tokens' THEN (f->>'tokens')::bigint - v_prompt
        ELSE coalesce(f->>'spent_completion_tokens', '0')::bigint END;
BEGIN
    DELETE FROM cost_holds WHERE run = NEW.run AND position = NEW.position;
    -- A request that the server refused has used nothing.
    IF NEW.kind = 'error' AND v_cost IS NULL AND v_prompt = 0 OR NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    INSERT INTO spending AS s VALUES (
        NEW.run, NEW.tenant, v_day, f->>'model', 1, (v_cost IS NULL)::integer,
        v_prompt, coalesce(f->>'cached_tokens', '0')::bigint, v_completion, coalesce(f->>'thinking_tokens', '0')::bigint,
        coalesce(v_cost, 0), coalesce(v_cost, 0)
    ) ON CONFLICT (run, day, model) DO UPDATE SET
        calls = s.calls + 1, unpriced_calls = s.unpriced_calls + excluded.unpriced_calls,
        prompt_tokens = s.prompt_tokens + excluded.prompt_tokens, cached_tokens = s.cached_tokens + excluded.cached_tokens,
        completion_tokens = s.completion_tokens + excluded.completion_tokens,
        thinking_tokens = s.thinking_tokens + excluded.thinking_tokens,
        cost = s.cost + excluded.cost, dearest_call = greatest(s.dearest_call, excluded.cost);
    IF v_cost > 0 THEN
        UPDATE tenant_limits SET cost_day = greatest(cost_day, v_day),
            cost = CASE WHEN cost_day >= v_day THEN cost ELSE 0 END + v_cost
        WHERE tenant = NEW.tenant AND cost_per_day IS NOT NULL;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER count_cost AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('completion', 'error') AND NEW.facts ? 'model') EXECUTE FUNCTION count_cost();
