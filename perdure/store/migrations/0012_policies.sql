-- Approval policies: who started a run, who has voted, and the rules that a request's entries must keep.

-- The people who asked for a run. They are not in its entries' facts, because erasure must remove them.
-- The sender of a message to a resident is listed under the task until that has a run.
CREATE TABLE starters (
    tenant text NOT NULL,
    run uuid REFERENCES runs,
    task text,
    name text NOT NULL,
    -- Whoever recorded the name had authenticated the person.
    verified boolean NOT NULL
);
CREATE INDEX starters_run ON starters (run);
CREATE INDEX starters_task ON starters (task) WHERE run IS NULL;

-- The ledger's `vote` and `decision` entries keep it. A voter is the hash of a name under the run's key.
CREATE TABLE votes (
    run uuid NOT NULL REFERENCES runs,
    tenant text NOT NULL,
    request text,
    voter text,
    PRIMARY KEY (run, request, voter)
);

CALL isolate_tenants('starters');
CALL isolate_tenants('votes');
INSERT INTO grants VALUES ('starters', 'INSERT, UPDATE (run)');

ALTER TABLE requests ADD COLUMN escalated boolean NOT NULL DEFAULT false;

-- As before, but a request that replaces an edited one keeps that one's deadline.
CREATE OR REPLACE FUNCTION follow_request() RETURNS trigger LANGUAGE plpgsql AS $$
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
            NEW.at + make_interval(
                secs => (NEW.facts->>'expires')::float8 - coalesce((NEW.facts->>'age')::float8, 0))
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

-- Only an open request takes votes, edits, reminders and its one escalation. Each person votes once, no
-- excluded person votes or edits, and the approving decision is the vote that completes the quorum.
CREATE FUNCTION enforce_policy() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_id text := NEW.facts->>'request';
    v_voter text := NEW.facts->>'voter';
    asked requests;
    v_policy jsonb;
    v_quorum integer;
    v_votes integer;
BEGIN
    IF NOT is_own(NEW.run, NEW.seq) THEN
        RETURN NULL;
    END IF;
    SELECT * INTO asked FROM requests
    WHERE id = v_id AND run = NEW.run AND status = 'open' AND (expires_at IS NULL OR NEW.at < expires_at);
    IF NOT FOUND OR (NEW.kind = 'escalated' AND asked.escalated) THEN
        RAISE EXCEPTION 'the request % takes no % entry now', v_id, NEW.kind USING ERRCODE = 'PD003';
    END IF;
    IF NEW.kind IN ('reminded', 'escalated') THEN
        UPDATE requests SET escalated = true WHERE id = v_id AND NEW.kind = 'escalated';
        RETURN NULL;
    END IF;

    SELECT facts INTO v_policy FROM ledger WHERE run = NEW.run AND seq = asked.seq;
    v_quorum := coalesce((v_policy->>'quorum')::integer, 1);
    IF v_voter IS NULL AND (v_quorum > 1 OR v_policy ? 'exclude_starter') THEN
        RAISE EXCEPTION 'The request % needs the name of each person who approves.', v_id USING ERRCODE = 'PD008';
    END IF;
    IF v_policy->'excluded' ? v_voter THEN
        RAISE EXCEPTION 'Whoever started the run can''t approve the request %.', v_id USING ERRCODE = 'PD008';
    END IF;
    IF NEW.kind = 'edit' THEN
        IF (v_policy->'editable' @> (NEW.facts->'fields')) IS NOT TRUE THEN
            RAISE EXCEPTION 'The request % allows no such edit.', v_id USING ERRCODE = 'PD008';
        END IF;
    ELSIF v_quorum > 1 OR NEW.kind = 'vote' THEN
        INSERT INTO votes VALUES (NEW.run, NEW.tenant, v_id, v_voter) ON CONFLICT DO NOTHING;
        IF NOT FOUND THEN
            RAISE EXCEPTION 'That person has approved the request % already.', v_id USING ERRCODE = 'PD008';
        END IF;
        SELECT count(*) INTO v_votes FROM votes WHERE run = NEW.run AND request = v_id;
        IF (NEW.kind = 'decision') <> (v_votes >= v_quorum) THEN
            RAISE EXCEPTION 'The request % needs % approvals, and has %.', v_id, v_quorum, v_votes
                USING ERRCODE = 'PD008';
        END IF;
    END IF;
    RETURN NULL;
END $$;

-- Triggers fire in the order of their names, so this one sees the request before follow_request closes it.
CREATE TRIGGER enforce_policy AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('vote', 'edit', 'reminded', 'escalated')
        OR NEW.kind = 'decision' AND NEW.facts->>'status' = 'approved')
    EXECUTE FUNCTION enforce_policy();
