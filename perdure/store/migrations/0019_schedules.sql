-- The Temporal Schedules that workers have made, so that a deploy can change or delete them.
CREATE TABLE schedules (
    task_queue text,
    id text,
    -- A hash of what Temporal was last told. Empty while that is under way.
    digest text NOT NULL,
    PRIMARY KEY (task_queue, id)
);
INSERT INTO grants VALUES ('schedules', 'INSERT, UPDATE, DELETE');
