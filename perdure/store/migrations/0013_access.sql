-- Tokens with a scope, sessions of people who sign in with OpenID Connect, and notifications to people.

-- A token with either reaches only the runs of that pipeline, or the run with that id.
ALTER TABLE api_tokens ADD COLUMN pipeline text, ADD COLUMN run_id text;

-- A session has a token, or else a person's name and their roles in each tenant.
ALTER TABLE console_sessions ALTER token DROP NOT NULL, ADD COLUMN name text, ADD COLUMN grants jsonb,
    ADD CHECK ((token IS NULL) = (name IS NOT NULL AND grants IS NOT NULL));

-- A channel, such as a Slack room or a mailbox, is a webhook with no `url`. Its address holds credentials,
-- so that is encrypted, and `label` shows it without them.
ALTER TABLE webhooks ALTER url DROP NOT NULL, ADD COLUMN address bytea, ADD COLUMN label text,
    -- It hears only of requests that one of these may decide. With none, of all.
    ADD COLUMN roles text[] NOT NULL DEFAULT '{}',
    -- Its messages include a request's arguments.
    ADD COLUMN details boolean NOT NULL DEFAULT false,
    ADD CHECK ((url IS NULL) = (address IS NOT NULL));

-- As before, with reminders, escalations and roles.
CREATE OR REPLACE FUNCTION queue_deliveries() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_event text := CASE NEW.kind WHEN 'request' THEN 'request.opened' WHEN 'ended' THEN 'run.ended'
        ELSE 'request.' || NEW.kind END;
    hook record;
    v_told jsonb;
BEGIN
    -- The lock keeps a webhook that is being removed from failing the run's own transaction.
    FOR hook IN
        SELECT id, roles FROM webhooks WHERE tenant = NEW.tenant AND v_event = ANY(events)
            AND (SELECT NEW.seq > inherited AND NOT rehearsal FROM runs WHERE uid = NEW.run)
        FOR KEY SHARE
    LOOP
        IF hook.roles <> '{}' AND NEW.kind <> 'ended' THEN
            SELECT coalesce(e.facts->'roles', '["approver"]') || CASE WHEN q.escalated THEN e.facts->'escalate_to' ELSE '[]' END
            INTO v_told FROM requests q JOIN ledger e USING (run, seq) WHERE q.id = NEW.facts->>'request';
            CONTINUE WHEN NOT v_told ?| hook.roles;
        END IF;
        INSERT INTO deliveries (tenant, webhook, event, run, seq)
        VALUES (NEW.tenant, hook.id, v_event, NEW.run, NEW.seq);
        PERFORM pg_notify('perdure_deliveries', NEW.tenant || ' ' || hook.id);
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER queue_reminders AFTER INSERT ON ledger FOR EACH ROW
    WHEN (NEW.kind IN ('reminded', 'escalated')) EXECUTE FUNCTION queue_deliveries();
