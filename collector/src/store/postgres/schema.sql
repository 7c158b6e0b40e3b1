-- This is format 1 of the store. The bytea columns hold records as `store/record.rs` describes
-- them. The other columns repeat fields of those records, so that queries can find and sort them.
CREATE TABLE snugfit_format (version integer NOT NULL);
INSERT INTO snugfit_format VALUES (1);

CREATE TABLE snugfit_profiles (
    id text COLLATE "C" PRIMARY KEY,
    scope text COLLATE "C" NOT NULL,
    workload text COLLATE "C" NOT NULL,
    job_id text COLLATE "C",
    started_ms bigint NOT NULL,
    peak_bytes bigint,
    brief bytea NOT NULL,
    timeline bytea NOT NULL
);
CREATE INDEX snugfit_by_workload ON snugfit_profiles (scope, workload, started_ms, id);
CREATE INDEX snugfit_by_job ON snugfit_profiles (job_id, started_ms, id) WHERE job_id IS NOT NULL;

CREATE TABLE snugfit_workloads (
    scope text COLLATE "C",
    workload text COLLATE "C",
    summary bytea NOT NULL,
    PRIMARY KEY (scope, workload)
);

CREATE TABLE snugfit_machines (machine_type text COLLATE "C" PRIMARY KEY, summary bytea NOT NULL);
