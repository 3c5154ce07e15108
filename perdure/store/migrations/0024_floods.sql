-- Set for a run that is queued because its tenant floods that task queue. Null for one that a quota queues.
ALTER TABLE queued_runs ADD COLUMN task_queue text;

-- The tenants for which a worker has lately worked.
ALTER TABLE processes ADD COLUMN serving text[] NOT NULL DEFAULT '{}';
