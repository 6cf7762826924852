SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.agent (
    name text NOT NULL COLLATE pg_catalog."C",
    spec_hash text COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    stopped boolean NOT NULL
);
CREATE TABLE public.api_key (
    name text NOT NULL COLLATE pg_catalog."C",
    hash text NOT NULL COLLATE pg_catalog."C",
    scopes json,
    agents json,
    created_by text NOT NULL,
    created_at double precision NOT NULL,
    revoked_at double precision
);
CREATE TABLE public.approval (
    id text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    conversation_id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL,
    step text NOT NULL,
    tool text NOT NULL,
    arguments json,
    why text,
    status text NOT NULL,
    edited_arguments json,
    reason text,
    decided_by text,
    created_at double precision NOT NULL,
    expires_at double precision,
    decided_at double precision
);
CREATE TABLE public.batch (
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    fingerprint text COLLATE pg_catalog."C",
    idempotency_key text COLLATE pg_catalog."C",
    key_name text,
    name text,
    format text NOT NULL,
    columns text NOT NULL,
    notes json,
    total bigint NOT NULL,
    skipped bigint NOT NULL,
    webhook_url text,
    created_at double precision NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    spec_hash text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    pause_code text,
    pause_message text,
    budget_usd double precision,
    upload_budget_usd double precision,
    sampling boolean NOT NULL,
    unread_from bigint NOT NULL,
    new bigint NOT NULL,
    next bigint NOT NULL,
    active bigint NOT NULL,
    succeeded bigint NOT NULL,
    failed bigint NOT NULL,
    cancelled bigint NOT NULL,
    usage json,
    streak json,
    busy_seconds double precision NOT NULL,
    busy_until double precision NOT NULL,
    touched_at double precision NOT NULL,
    finished_at double precision
);
CREATE TABLE public.batch_row (
    batch_id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    number bigint NOT NULL,
    cells text NOT NULL,
    input text NOT NULL,
    state text NOT NULL,
    job_id text COLLATE pg_catalog."C",
    attempt bigint,
    output json,
    error json,
    usage json
);
CREATE TABLE public.budget (
    id text NOT NULL COLLATE pg_catalog."C",
    conversation_id text COLLATE pg_catalog."C",
    parent_id text COLLATE pg_catalog."C",
    limit_usd double precision NOT NULL,
    spent_usd double precision NOT NULL,
    reserved_usd double precision NOT NULL,
    reservations bigint NOT NULL,
    exhausted boolean NOT NULL
);
CREATE TABLE public.conversation (
    id text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    state json,
    agent text,
    spec_hash text,
    state_version bigint NOT NULL,
    events bigint NOT NULL,
    turns bigint NOT NULL,
    open_turns bigint NOT NULL,
    messages bigint NOT NULL,
    history_after bigint NOT NULL,
    history_loaded boolean NOT NULL
);
CREATE TABLE public.event (
    conversation_id text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    job_id text NOT NULL COLLATE pg_catalog."C",
    job_seq bigint,
    origin_id text,
    type text NOT NULL,
    step text COLLATE pg_catalog."C",
    data json,
    created_at double precision NOT NULL
);
CREATE TABLE public.inbox (
    job_id text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    content text NOT NULL
);
CREATE TABLE public.job (
    id text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    agent text NOT NULL COLLATE pg_catalog."C",
    spec_hash text NOT NULL COLLATE pg_catalog."C",
    conversation_id text NOT NULL COLLATE pg_catalog."C",
    turn bigint,
    parent_id text COLLATE pg_catalog."C",
    parent_key text COLLATE pg_catalog."C",
    depth bigint NOT NULL,
    batch_id text COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    priority bigint NOT NULL,
    idempotency_key text COLLATE pg_catalog."C",
    request_hash text,
    key_name text,
    webhook_url text,
    created_at double precision NOT NULL,
    input json,
    meta json,
    options json,
    status text NOT NULL COLLATE pg_catalog."C",
    waiting_on text,
    waiting_reason text,
    attempt bigint NOT NULL,
    output json,
    error_code text,
    error_message text,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    cost_usd double precision,
    max_steps bigint NOT NULL,
    timeout_seconds double precision NOT NULL,
    run_seconds double precision NOT NULL,
    budget_usd double precision,
    budget_id text COLLATE pg_catalog."C",
    reserved json,
    history json,
    epoch bigint NOT NULL,
    worker_id text COLLATE pg_catalog."C",
    crashes bigint NOT NULL,
    strikes bigint NOT NULL,
    isolated boolean NOT NULL,
    woken boolean NOT NULL,
    memorable boolean NOT NULL,
    events bigint NOT NULL,
    unread bigint NOT NULL,
    children bigint NOT NULL,
    open_children bigint NOT NULL,
    descendants bigint NOT NULL,
    run_at double precision,
    sent_at double precision,
    expires_at double precision,
    due_at double precision,
    claimed_at double precision,
    started_at double precision,
    finished_at double precision
);
CREATE TABLE public.memory (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    agent text NOT NULL COLLATE pg_catalog."C",
    scope text NOT NULL COLLATE pg_catalog."C",
    kind text NOT NULL,
    content json,
    tags json,
    outcome json,
    job_id text COLLATE pg_catalog."C",
    conversation_id text COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    terms text NOT NULL
);
CREATE SEQUENCE public.memory_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.memory_number_seq OWNED BY public.memory.number;
CREATE TABLE public.message (
    conversation_id text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    seq bigint,
    body json
);
CREATE TABLE public.receipt (
    worker_id text NOT NULL COLLATE pg_catalog."C",
    serial bigint NOT NULL
);
CREATE TABLE public.sample (
    every_seconds bigint NOT NULL,
    at bigint NOT NULL,
    totals json
);
CREATE TABLE public.spec (
    hash text NOT NULL COLLATE pg_catalog."C",
    body json,
    created_at double precision NOT NULL
);
CREATE TABLE public.step (
    job_id text NOT NULL COLLATE pg_catalog."C",
    key text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    tries bigint NOT NULL,
    input json,
    output json,
    error json,
    usage json,
    started_at double precision NOT NULL,
    finished_at double precision
);
CREATE TABLE public.tally (
    agent text NOT NULL COLLATE pg_catalog."C",
    measure text NOT NULL COLLATE pg_catalog."C",
    up_to_ms bigint NOT NULL,
    shard bigint NOT NULL,
    jobs bigint NOT NULL,
    total_ms bigint NOT NULL
);
CREATE TABLE public.taskhand_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.usage (
    day bigint NOT NULL,
    agent text NOT NULL COLLATE pg_catalog."C",
    model text NOT NULL COLLATE pg_catalog."C",
    shard bigint NOT NULL,
    calls bigint NOT NULL,
    failed_calls bigint NOT NULL,
    rate_limited_calls bigint NOT NULL,
    unpriced_calls bigint NOT NULL,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    reasoning_tokens bigint NOT NULL,
    cost_usd double precision NOT NULL,
    rate_limit_seconds double precision NOT NULL
);
CREATE TABLE public.webhook (
    id text NOT NULL COLLATE pg_catalog."C",
    type text NOT NULL,
    url text NOT NULL,
    agent text NOT NULL,
    conversation_id text COLLATE pg_catalog."C",
    job_id text COLLATE pg_catalog."C",
    batch_id text COLLATE pg_catalog."C",
    data json,
    created_at double precision NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    claims bigint NOT NULL,
    failures bigint NOT NULL,
    attempts json,
    due_at double precision
);
CREATE TABLE public.worker (
    id text NOT NULL COLLATE pg_catalog."C",
    queues json,
    concurrency bigint NOT NULL,
    agents json,
    tools json,
    problems json,
    agent_errors json,
    draining boolean NOT NULL,
    started_at double precision NOT NULL,
    seen_at double precision NOT NULL,
    expires_at double precision NOT NULL
);
ALTER TABLE ONLY public.memory ALTER COLUMN number SET DEFAULT nextval('public.memory_number_seq'::regclass);
INSERT INTO public.agent VALUES ('chained', '346bd6c98aec9e29d6341e2a1635bc5f', 'default', false);
INSERT INTO public.agent VALUES ('clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 'default', false);
INSERT INTO public.agent VALUES ('reader', 'ef103c3434b4faae0b538c6532247ec8', 'default', false);
INSERT INTO public.approval VALUES ('01a2c1fa-c9ee-77d3-8e83-dd31905d6bd8', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'clerk', 'round:1/tool:0', 'refund', '{"order":"approval"}', NULL, 'pending', NULL, NULL, NULL, 1798550768.113531, NULL, NULL);
INSERT INTO public.batch VALUES ('01a2c1fa-c966-7352-9bb8-be7bab512c7d', 'clerk', 'a41b8903dcea2bd7c93ecd96ac1f778b', NULL, NULL, NULL, 'csv', '["input"]', '[]', 4, 0, NULL, 1798550767.974933, 'paused', '896b0d504a13f1a75ca2b32d1759eb8c', 'default', 'sample', 'The sample is done. Resume to run the other rows.', NULL, NULL, true, 0, 2, 0, 0, 2, 0, 0, '{"input_tokens":728,"output_tokens":12,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', '[]', 0.019589900970458984, 1798550768.022606, 1798550767.991772, NULL);
INSERT INTO public.batch_row VALUES ('01a2c1fa-c966-7352-9bb8-be7bab512c7d', 1, 3, '{"input":"row 2"}', '{"input":"row 2"}', 'new', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.batch_row VALUES ('01a2c1fa-c966-7352-9bb8-be7bab512c7d', 3, 5, '{"input":"row 4"}', '{"input":"row 4"}', 'new', NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.batch_row VALUES ('01a2c1fa-c966-7352-9bb8-be7bab512c7d', 0, 2, '{"input":"row 1"}', '{"input":"row 1"}', 'succeeded', '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 1, '"re: {\"input\":\"row 1\"}"', NULL, '{"input_tokens":364,"output_tokens":6,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}');
INSERT INTO public.batch_row VALUES ('01a2c1fa-c966-7352-9bb8-be7bab512c7d', 2, 4, '{"input":"row 3"}', '{"input":"row 3"}', 'succeeded', '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 1, '"re: {\"input\":\"row 3\"}"', NULL, '{"input_tokens":364,"output_tokens":6,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}');
INSERT INTO public.conversation VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 1798550767.891745, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 9, 1, 0, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 1798550768.05586, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 7, 1, 1, 3, 0, false);
INSERT INTO public.conversation VALUES ('talk', 1798550767.948699, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 10, 3, 2, 3, 0, false);
INSERT INTO public.conversation VALUES ('taskhand/batches', 1798550767.98015, NULL, NULL, NULL, 0, 0, 0, 0, 0, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9e8-7198-b876-83ae87542e90', 1798550768.104695, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 1, 1, 1, 0, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 1798550767.991772, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 5, 1, 0, 2, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 1798550767.991772, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 5, 1, 0, 2, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 1798550768.051588, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 11, 1, 1, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 1798550768.059328, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 9, 1, 1, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 1798550768.095899, NULL, 'reader', 'ef103c3434b4faae0b538c6532247ec8', 0, 25, 1, 1, 1, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 1798550768.070131, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 21, 1, 1, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 1798550768.066706, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 25, 1, 1, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-ca6e-77ae-bd26-cbcd472eb7f5', 1798550768.239322, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 1, 1, 1, 0, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-ca9a-7004-abe4-9778be2b2f37', 1798550768.284169, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 1, 1, 1, 0, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 1798550768.063721, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 10, 1, 1, 4, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 1798550768.102005, NULL, 'chained', '346bd6c98aec9e29d6341e2a1635bc5f', 0, 5, 1, 1, 1, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 1798550768.072588, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 8, 1, 1, 3, 0, false);
INSERT INTO public.conversation VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', 1798550768.295593, NULL, 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 0, 1, 1, 1, 3, 0, false);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 1, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 1, NULL, 'job.queued', NULL, '{}', 1798550767.891745);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 2, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550767.901388);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 3, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550767.906344);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 4, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550767.931565);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 5, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550767.931565);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 6, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550767.936505);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 7, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550767.936505);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 8, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550767.94101);
INSERT INTO public.event VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 9, '01a2c1fa-c910-776c-9224-7fe013b00ba6', 9, NULL, 'job.succeeded', NULL, '{}', 1798550767.94101);
INSERT INTO public.event VALUES ('talk', 1, '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 1, NULL, 'job.queued', NULL, '{}', 1798550767.948699);
INSERT INTO public.event VALUES ('talk', 2, '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550767.954426);
INSERT INTO public.event VALUES ('talk', 3, '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550767.957013);
INSERT INTO public.event VALUES ('talk', 4, '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550767.960057);
INSERT INTO public.event VALUES ('talk', 5, '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 5, NULL, 'job.succeeded', NULL, '{}', 1798550767.960057);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 1, '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 1, NULL, 'job.queued', NULL, '{}', 1798550767.991772);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 1, '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 1, NULL, 'job.queued', NULL, '{}', 1798550767.991772);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 2, '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.003016);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 2, '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.005962);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 3, '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.008322);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 3, '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.012178);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 4, '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.016649);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 5, '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.016649);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 4, '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.022606);
INSERT INTO public.event VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 5, '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.022606);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 1, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 1, NULL, 'job.queued', NULL, '{}', 1798550768.051588);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 1, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 1, NULL, 'job.queued', NULL, '{}', 1798550768.05586);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 2, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.055887);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 1, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 1, NULL, 'job.queued', NULL, '{}', 1798550768.059328);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 2, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.059801);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 1, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 1, NULL, 'job.queued', NULL, '{}', 1798550768.063721);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 3, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.06386);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 2, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.06386);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 1, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 1, NULL, 'job.queued', NULL, '{}', 1798550768.066706);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 1, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 1, NULL, 'job.queued', NULL, '{}', 1798550768.070131);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 3, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.06932);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 2, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.06932);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 1, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 1, NULL, 'job.queued', NULL, '{}', 1798550768.072588);
INSERT INTO public.event VALUES ('talk', 6, '01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 1, NULL, 'job.queued', NULL, '{}', 1798550768.075539);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 3, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.073307);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 4, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.073307);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 5, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.073307);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 2, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.073307);
INSERT INTO public.event VALUES ('talk', 7, '01a2c1fa-c9ce-7648-aecd-a51cb06ae14e', 1, NULL, 'job.queued', NULL, '{}', 1798550768.078948);
INSERT INTO public.event VALUES ('talk', 8, '01a2c1fa-c9ce-7648-aecd-a51cb06ae14e', 2, NULL, 'job.waiting', NULL, '{"waiting_on":"turn","reason":"An earlier turn of the conversation has not ended."}', 1798550768.078948);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 1, '01a2c1fa-c9d1-701e-8752-c027468c1639', 1, NULL, 'job.queued', NULL, '{}', 1798550768.095899);
INSERT INTO public.event VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 1, '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 1, NULL, 'job.queued', NULL, '{}', 1798550768.102005);
INSERT INTO public.event VALUES ('01a2c1fa-c9e8-7198-b876-83ae87542e90', 1, '01a2c1fa-c9e8-7198-b876-83ae87542e90', 1, NULL, 'job.queued', NULL, '{}', 1798550768.104695);
INSERT INTO public.event VALUES ('01a2c1fa-ca6e-77ae-bd26-cbcd472eb7f5', 1, '01a2c1fa-ca6e-77ae-bd26-cbcd472eb7f5', 1, NULL, 'job.queued', NULL, '{}', 1798550768.239322);
INSERT INTO public.event VALUES ('01a2c1fa-ca9a-7004-abe4-9778be2b2f37', 1, '01a2c1fa-ca9a-7004-abe4-9778be2b2f37', 1, NULL, 'job.queued', NULL, '{}', 1798550768.284169);
INSERT INTO public.event VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', 1, '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 1, NULL, 'job.queued', NULL, '{}', 1798550768.295593);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 2, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.080934);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 3, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.080934);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 2, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.080934);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 4, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.080934);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 5, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.080934);
INSERT INTO public.event VALUES ('talk', 9, '01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.080934);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 3, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.088243);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 4, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.088243);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 5, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.088243);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 6, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.088243);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 7, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.088243);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 3, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 3, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 4, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 5, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 6, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 7, '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.094969);
INSERT INTO public.event VALUES ('talk', 10, '01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.094969);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 4, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.10129);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 5, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.10129);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 6, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.10129);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 7, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.10129);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 2, '01a2c1fa-c9d1-701e-8752-c027468c1639', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 8, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 2, '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 4, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 5, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 4, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 5, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 5, NULL, 'step.started', NULL, '{"step":"round:0/tool:0","kind":"tool","name":"charge","tries":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 9, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 9, NULL, 'step.started', NULL, '{"step":"round:1/tool:0/approval","kind":"approval","name":"refund","tries":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 10, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 10, NULL, 'approval.requested', NULL, '{"id":"01a2c1fa-c9ee-77d3-8e83-dd31905d6bd8","step":"round:1/tool:0","tool":"refund","arguments":{"order":"approval"},"why":null,"job_id":"01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1"}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 11, '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 11, NULL, 'job.waiting', NULL, '{"waiting_on":"approval","reason":"A call of \"refund\" needs a person''s approval."}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 6, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 7, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.113531);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 6, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.119379);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 7, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.119379);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 8, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.119379);
INSERT INTO public.event VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 9, '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 9, NULL, 'step.started', NULL, '{"step":"round:1/tool:0","kind":"tool","name":"ship","tries":1}', 1798550768.119379);
INSERT INTO public.event VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 3, '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 3, NULL, 'step.started', NULL, '{"step":"chain:draft/round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.126766);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 8, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.126766);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 9, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 9, NULL, 'step.started', NULL, '{"step":"round:1/tool:0","kind":"tool","name":"reserve","tries":1}', 1798550768.126766);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 6, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 7, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 6, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 6, NULL, 'step.finished', 'round:0/tool:0', '{"step":"round:0/tool:0","kind":"tool","name":"charge","status":"succeeded"}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 7, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 7, NULL, 'step.started', NULL, '{"step":"round:1/model","kind":"model","name":"scripted","tries":1}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 8, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 9, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 9, NULL, 'step.started', NULL, '{"step":"round:1/tool:0","kind":"tool","name":"ask_in_turn","tries":1}', 1798550768.138397);
INSERT INTO public.event VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 10, '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 10, NULL, 'reserving', NULL, '{"key":"01a2c1fa-c9bf-748b-8e87-ff869c4b2e09/round:1/tool:0"}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 4, '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 4, NULL, 'step.finished', 'chain:draft/round:0/model', '{"step":"chain:draft/round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 5, '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 5, NULL, 'step.started', NULL, '{"step":"chain:polish/round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 3, '01a2c1fa-c9d1-701e-8752-c027468c1639', 3, NULL, 'step.started', NULL, '{"step":"chunk:0","kind":"agent","name":"reader","tries":1}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 4, '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 1, NULL, 'job.queued', NULL, '{}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 5, '01a2c1fa-c9d1-701e-8752-c027468c1639', 4, NULL, 'step.started', NULL, '{"step":"chunk:1","kind":"agent","name":"reader","tries":1}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 6, '01a2c1fa-ca0d-7285-bc23-14aa5d684571', 1, NULL, 'job.queued', NULL, '{}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 7, '01a2c1fa-c9d1-701e-8752-c027468c1639', 5, NULL, 'step.started', NULL, '{"step":"chunk:2","kind":"agent","name":"reader","tries":1}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 8, '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 1, NULL, 'job.queued', NULL, '{}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 9, '01a2c1fa-c9d1-701e-8752-c027468c1639', 6, NULL, 'step.started', NULL, '{"step":"chunk:3","kind":"agent","name":"reader","tries":1}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 10, '01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 1, NULL, 'job.queued', NULL, '{}', 1798550768.143526);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 8, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 8, NULL, 'step.finished', 'round:1/model', '{"step":"round:1/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.148243);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 9, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 9, NULL, 'step.started', NULL, '{"step":"round:1/tool:0","kind":"tool","name":"ask_at_once","tries":1}', 1798550768.148243);
INSERT INTO public.event VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 8, '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 8, NULL, 'job.waiting', NULL, '{"waiting_on":"retry","reason":"The model \"scripted\" at 127.0.0.1:44267 answered 503: \"Service Unavailable\". Trying again in 30.2 s."}', 1798550768.148243);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 10, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 10, NULL, 'step.started', NULL, '{"step":"round:1/tool:0/agent:0","kind":"agent","name":"clerk","tries":1}', 1798550768.153212);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 11, '01a2c1fa-ca15-7027-8569-5c39614c4100', 1, NULL, 'job.queued', NULL, '{}', 1798550768.153212);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 11, '01a2c1fa-c9d1-701e-8752-c027468c1639', 7, NULL, 'job.waiting', NULL, '{"waiting_on":"children","reason":"It is waiting for the agents that it called."}', 1798550768.153212);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 12, '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.153212);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 13, '01a2c1fa-ca0d-7285-bc23-14aa5d684571', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.153212);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 10, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 10, NULL, 'step.started', NULL, '{"step":"round:1/tool:0/agent:0","kind":"agent","name":"clerk","tries":1}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 11, '01a2c1fa-ca18-734a-a975-93388f088a53', 1, NULL, 'job.queued', NULL, '{}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 12, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 11, NULL, 'step.started', NULL, '{"step":"round:1/tool:0/agent:1","kind":"agent","name":"clerk","tries":1}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 13, '01a2c1fa-ca18-734a-a975-9339a8d4436e', 1, NULL, 'job.queued', NULL, '{}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 14, '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 15, '01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.158564);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 16, '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.162911);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 17, '01a2c1fa-ca0d-7285-bc23-14aa5d684571', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.162911);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 12, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 11, NULL, 'job.waiting', NULL, '{"waiting_on":"children","reason":"It is waiting for the agents that it called."}', 1798550768.162911);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 13, '01a2c1fa-ca15-7027-8569-5c39614c4100', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.162911);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 18, '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.167546);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 19, '01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.167546);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 14, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 12, NULL, 'job.waiting', NULL, '{"waiting_on":"children","reason":"It is waiting for the agents that it called."}', 1798550768.167546);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 15, '01a2c1fa-ca18-734a-a975-93388f088a53', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.167546);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 16, '01a2c1fa-ca18-734a-a975-9339a8d4436e', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.167546);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 14, '01a2c1fa-ca15-7027-8569-5c39614c4100', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.171466);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 20, '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.171466);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 21, '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.171466);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 22, '01a2c1fa-c9d1-701e-8752-c027468c1639', 8, NULL, 'step.finished', 'chunk:0', '{"step":"chunk:0","kind":"agent","name":"reader","status":"succeeded"}', 1798550768.171466);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 17, '01a2c1fa-ca18-734a-a975-93388f088a53', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.179157);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 18, '01a2c1fa-ca18-734a-a975-9339a8d4436e', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.179157);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 23, '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.179157);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 24, '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.179157);
INSERT INTO public.event VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 25, '01a2c1fa-c9d1-701e-8752-c027468c1639', 9, NULL, 'step.finished', 'chunk:2', '{"step":"chunk:2","kind":"agent","name":"reader","status":"succeeded"}', 1798550768.179157);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 15, '01a2c1fa-ca15-7027-8569-5c39614c4100', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.186483);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 16, '01a2c1fa-ca15-7027-8569-5c39614c4100', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.186483);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 17, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 12, NULL, 'step.finished', 'round:1/tool:0/agent:0', '{"step":"round:1/tool:0/agent:0","kind":"agent","name":"clerk","status":"succeeded"}', 1798550768.186483);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 18, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 13, NULL, 'job.queued', NULL, '{}', 1798550768.186483);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 19, '01a2c1fa-ca18-734a-a975-9339a8d4436e', 4, NULL, 'step.finished', 'round:0/model', '{"step":"round:0/model","kind":"model","name":"scripted","status":"succeeded"}', 1798550768.191594);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 20, '01a2c1fa-ca18-734a-a975-9339a8d4436e', 5, NULL, 'job.succeeded', NULL, '{}', 1798550768.191594);
INSERT INTO public.event VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 21, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 13, NULL, 'step.finished', 'round:1/tool:0/agent:1', '{"step":"round:1/tool:0/agent:1","kind":"agent","name":"clerk","status":"succeeded"}', 1798550768.191594);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 19, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 14, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.197239);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 20, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 15, NULL, 'step.started', NULL, '{"step":"round:1/tool:0","kind":"tool","name":"ask_in_turn","tries":2}', 1798550768.202475);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 21, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 16, NULL, 'step.started', NULL, '{"step":"round:1/tool:0/agent:1","kind":"agent","name":"clerk","tries":1}', 1798550768.204646);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 22, '01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 1, NULL, 'job.queued', NULL, '{}', 1798550768.204646);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 23, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 17, NULL, 'job.waiting', NULL, '{"waiting_on":"children","reason":"It is waiting for the agents that it called."}', 1798550768.207147);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 24, '01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 2, NULL, 'job.started', NULL, '{"worker":"host-9191-6204","attempt":1}', 1798550768.209536);
INSERT INTO public.event VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 25, '01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 3, NULL, 'step.started', NULL, '{"step":"round:0/model","kind":"model","name":"scripted","tries":1}', 1798550768.211409);
INSERT INTO public.job VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 1, NULL, NULL, 0, '01a2c1fa-c966-7352-9bb8-be7bab512c7d', 'default', 9, NULL, NULL, NULL, NULL, 1798550767.991772, '{"input":"row 3"}', '{"row":4}', '{"batch_position":2}', 'succeeded', NULL, NULL, 1, '"re: {\"input\":\"row 3\"}"', NULL, NULL, 364, 6, 0, 0, NULL, 20, 3600, 0.016644001007080078, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550767.991772, NULL, NULL, 1798550768.005962, 1798550768.005962, 1798550768.022606);
INSERT INTO public.job VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550767.891745, '"done"', '{"case":"done"}', '{}', 'succeeded', NULL, NULL, 1, '"re: done | charged"', NULL, NULL, 780, 11, 0, 0, NULL, 20, 3600, 0.03962206840515137, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 9, 0, 0, 0, 0, NULL, 1798550767.891745, NULL, NULL, 1798550767.901388, 1798550767.901388, 1798550767.94101);
INSERT INTO public.job VALUES ('01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 'talk', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550767.948699, '"turn 1"', '{"case":"turn 1"}', '{}', 'succeeded', NULL, NULL, 1, '"re: turn 1"', NULL, NULL, 361, 3, 0, 0, NULL, 20, 3600, 0.005630970001220703, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550767.948699, NULL, NULL, 1798550767.954426, 1798550767.954426, 1798550767.960057);
INSERT INTO public.job VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 1, NULL, NULL, 0, '01a2c1fa-c966-7352-9bb8-be7bab512c7d', 'default', 9, NULL, NULL, NULL, NULL, 1798550767.991772, '{"input":"row 1"}', '{"row":2}', '{"batch_position":0}', 'succeeded', NULL, NULL, 1, '"re: {\"input\":\"row 1\"}"', NULL, NULL, 364, 6, 0, 0, NULL, 20, 3600, 0.013633012771606445, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550767.991772, NULL, NULL, 1798550768.003016, 1798550768.003016, 1798550768.016649);
INSERT INTO public.job VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.051588, '"approval"', '{"case":"approval"}', '{}', 'waiting', 'approval', 'A call of "refund" needs a person''s approval.', 1, NULL, NULL, NULL, 783, 14, 0, 0, NULL, 20, 3600, 0.05764412879943848, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 11, 0, 0, 0, 0, NULL, 1798550768.051588, NULL, NULL, 1798550768.055887, 1798550768.055887, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.059328, '"cut in a tool"', '{"case":"cut in a tool"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 786, 16, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 9, 0, 0, 0, 0, NULL, 1798550768.059328, NULL, NULL, 1798550768.06386, 1798550768.06386, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.05586, '"cut in a model call"', '{"case":"cut in a model call"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 364, 10, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 7, 0, 0, 0, 0, NULL, 1798550768.05586, NULL, NULL, 1798550768.059801, 1798550768.059801, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 'talk', 2, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.075539, '"turn 2"', '{"case":"turn 2"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":2,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 3, 0, 0, 0, 0, NULL, 1798550768.075539, NULL, NULL, 1798550768.080934, 1798550768.080934, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.066706, '"children in turn"', '{"case":"children in turn"}', '{}', 'waiting', 'children', 'It is waiting for the agents that it called.', 1, NULL, NULL, NULL, 1154, 26, 0, 0, NULL, 20, 3600, 0.09951186180114746, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 2, 'host-9191-6204', 0, 0, false, false, false, 17, 0, 2, 1, 2, NULL, 1798550768.186483, NULL, NULL, 1798550768.197239, 1798550768.073307, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9ce-7648-aecd-a51cb06ae14e', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', 'talk', 3, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.078948, '"turn 3"', '{"case":"turn 3"}', '{}', 'waiting', 'turn', 'An earlier turn of the conversation has not ended.', 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, NULL, 0, NULL, 0, 0, false, false, false, 2, 0, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9e8-7198-b876-83ae87542e90', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9e8-7198-b876-83ae87542e90', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.104695, '"later"', '{"case":"later"}', '{}', 'queued', 'run_at', NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, NULL, 0, NULL, 0, 0, false, false, false, 1, 0, 0, 0, 0, 1798550798.103424, NULL, NULL, 1798550798.103424, NULL, NULL, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'agent', 'chained', '346bd6c98aec9e29d6341e2a1635bc5f', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.102005, '"chain"', '{"case":"chain"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 43, 4, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550768.102005, NULL, NULL, 1798550768.113531, 1798550768.113531, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'agent', 'reader', 'ef103c3434b4faae0b538c6532247ec8', '01a2c1fa-c9d1-701e-8752-c027468c1639', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.095899, NULL, '{"case":"chunks"}', '{"input_file":"report.txt"}', 'waiting', 'children', 'It is waiting for the agents that it called.', 1, NULL, NULL, NULL, 84, 10, 0, 0, NULL, 20, 3600, 0.03968095779418945, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 9, 0, 4, 2, 4, NULL, 1798550768.095899, NULL, NULL, 1798550768.113531, 1798550768.113531, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca6e-77ae-bd26-cbcd472eb7f5', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-ca6e-77ae-bd26-cbcd472eb7f5', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.239322, '"queued"', '{"case":"queued"}', '{}', 'queued', 'worker', NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, NULL, 0, NULL, 0, 0, false, false, false, 1, 0, 0, 0, 0, NULL, 1798550768.239322, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca9a-7004-abe4-9778be2b2f37', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-ca9a-7004-abe4-9778be2b2f37', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.284169, '"with options"', '{"case":"with options"}', '{"context":{"shop":"Leeds"},"output_schema":{"type":"object","properties":{"words":{"type":"integer"}},"required":["words"]},"memory_scope":"ada"}', 'queued', 'worker', NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, NULL, 0, NULL, 0, 0, false, false, false, 1, 0, 0, 0, 0, NULL, 1798550768.284169, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.295593, '"done"', '{"case":"done"}', '{"forked_from":"01a2c1fa-c910-776c-9224-7fe013b00ba6","in_fork":true,"overrides":{"system_prompt":"Be brief."}}', 'queued', 'worker', NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 0, NULL, 0, 0, false, false, false, 1, 0, 0, 0, 0, NULL, 1798550768.295593, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.063721, '"cut in an idempotent tool"', '{"case":"cut in an idempotent tool"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 795, 23, 0, 0, NULL, 20, 3600, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 10, 0, 0, 0, 0, NULL, 1798550768.063721, NULL, NULL, 1798550768.06932, 1798550768.06932, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.072588, '"backing off"', '{"case":"backing off"}', '{}', 'queued', 'retry', 'The model "scripted" at 127.0.0.1:44267 answered 503: "Service Unavailable". Trying again in 30.2 s.', 1, NULL, NULL, NULL, 362, 8, 0, 0, NULL, 20, 3600, 0.06402882074047511, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 8, 0, 0, 0, 0, 1798550798.3534515, NULL, NULL, 1798550798.3534515, 1798550768.080934, 1798550768.080934, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca0d-7285-bc23-14aa5d684571', 'agent', 'reader', 'ef103c3434b4faae0b538c6532247ec8', '01a2c1fa-c9d1-701e-8752-c027468c1639', NULL, '01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:1', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.143526, '"part 2, slow"', '{"case":"chunks"}', '{"input_file":"report.txt","chunk":1}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3599.977, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 3, 0, 0, 0, 0, NULL, 1798550768.143526, NULL, NULL, 1798550768.153212, 1798550768.153212, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 'agent', 'reader', 'ef103c3434b4faae0b538c6532247ec8', '01a2c1fa-c9d1-701e-8752-c027468c1639', NULL, '01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:0', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.143526, '"part 1, quick"', '{"case":"chunks"}', '{"input_file":"report.txt","chunk":0}', 'succeeded', NULL, NULL, 1, '"re: part 1, quick"', NULL, NULL, 42, 5, 0, 0, NULL, 20, 3599.977, 0.01825404167175293, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550768.143526, NULL, NULL, 1798550768.153212, 1798550768.153212, 1798550768.171466);
INSERT INTO public.job VALUES ('01a2c1fa-ca18-734a-a975-93388f088a53', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', NULL, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/tool:0/agent:0', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.158564, '"children at once, slow"', '{"case":"children at once"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3599.935, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 3, 0, 0, 0, 0, NULL, 1798550768.158564, NULL, NULL, 1798550768.167546, 1798550768.167546, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca15-7027-8569-5c39614c4100', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', NULL, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/tool:0/agent:0', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.153212, '"children in turn, quick"', '{"case":"children in turn"}', '{}', 'succeeded', NULL, NULL, 1, '"re: children in turn, quick"', NULL, NULL, 365, 7, 0, 0, NULL, 20, 3599.931, 0.02357196807861328, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550768.153212, NULL, NULL, 1798550768.162911, 1798550768.162911, 1798550768.186483);
INSERT INTO public.job VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 1, NULL, NULL, 0, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.070131, '"children at once"', '{"case":"children at once"}', '{}', 'waiting', 'children', 'It is waiting for the agents that it called.', 1, NULL, NULL, NULL, 1154, 26, 0, 0, NULL, 20, 3600, 0.08661198616027832, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 13, 0, 2, 1, 2, NULL, 1798550768.070131, NULL, NULL, 1798550768.080934, 1798550768.080934, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 'agent', 'reader', 'ef103c3434b4faae0b538c6532247ec8', '01a2c1fa-c9d1-701e-8752-c027468c1639', NULL, '01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:3', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.143526, '"part 4, slow"', '{"case":"chunks"}', '{"input_file":"report.txt","chunk":3}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3599.977, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 3, 0, 0, 0, 0, NULL, 1798550768.143526, NULL, NULL, 1798550768.158564, 1798550768.158564, NULL);
INSERT INTO public.job VALUES ('01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 'agent', 'reader', 'ef103c3434b4faae0b538c6532247ec8', '01a2c1fa-c9d1-701e-8752-c027468c1639', NULL, '01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:2', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.143526, '"part 3, quick"', '{"case":"chunks"}', '{"input_file":"report.txt","chunk":2}', 'succeeded', NULL, NULL, 1, '"re: part 3, quick"', NULL, NULL, 42, 5, 0, 0, NULL, 20, 3599.977, 0.020592927932739258, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550768.143526, NULL, NULL, 1798550768.158564, 1798550768.158564, 1798550768.179157);
INSERT INTO public.job VALUES ('01a2c1fa-ca18-734a-a975-9339a8d4436e', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', NULL, '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/tool:0/agent:1', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.158564, '"children at once, quick"', '{"case":"children at once"}', '{}', 'succeeded', NULL, NULL, 1, '"re: children at once, quick"', NULL, NULL, 365, 7, 0, 0, NULL, 20, 3599.935, 0.0240478515625, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 5, 0, 0, 0, 0, NULL, 1798550768.158564, NULL, NULL, 1798550768.167546, 1798550768.167546, 1798550768.191594);
INSERT INTO public.job VALUES ('01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 'agent', 'clerk', '896b0d504a13f1a75ca2b32d1759eb8c', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', NULL, '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/tool:0/agent:1', 1, NULL, 'default', 6, NULL, NULL, NULL, NULL, 1798550768.204646, '"children in turn, slow"', '{"case":"children in turn"}', '{}', 'running', NULL, NULL, 1, NULL, NULL, NULL, 0, 0, 0, 0, NULL, 20, 3599.9083960990906, 0, NULL, NULL, NULL, '{"after":0,"through":0,"initial":true}', 1, 'host-9191-6204', 0, 0, false, false, false, 3, 0, 0, 0, 0, NULL, 1798550768.204646, NULL, NULL, 1798550768.209536, 1798550768.209536, NULL);
INSERT INTO public.message VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 'input', 1, '{"role":"user","content":"done"}');
INSERT INTO public.message VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_84655b6d877ec100","type":"function","function":{"name":"charge","arguments":"{\"order\":\"done\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_84655b6d877ec100","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', '01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:1/model', 4, '{"role":"assistant","content":"re: done | charged"}');
INSERT INTO public.message VALUES ('talk', '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 'input', 1, '{"role":"user","content":"turn 1"}');
INSERT INTO public.message VALUES ('talk', '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('talk', '01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 'round:0/model', 2, '{"role":"assistant","content":"re: turn 1"}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 'input', 1, '{"role":"user","content":"{\"input\":\"row 1\"}"}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 'input', 1, '{"role":"user","content":"{\"input\":\"row 3\"}"}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', '01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 'round:0/model', 2, '{"role":"assistant","content":"re: {\"input\":\"row 1\"}"}');
INSERT INTO public.message VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', '01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 'round:0/model', 2, '{"role":"assistant","content":"re: {\"input\":\"row 3\"}"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'input', 1, '{"role":"user","content":"approval"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'input', 1, '{"role":"user","content":"cut in a model call"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'input', 1, '{"role":"user","content":"cut in a tool"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_568b2f9bff6eb845","type":"function","function":{"name":"charge","arguments":"{\"order\":\"approval\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'input', 1, '{"role":"user","content":"cut in an idempotent tool"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_f3756e3bf4dd94c2","type":"function","function":{"name":"charge","arguments":"{\"order\":\"cut in a model call\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'input', 1, '{"role":"user","content":"children in turn"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_146710a5457ff28c","type":"function","function":{"name":"charge","arguments":"{\"order\":\"cut in a tool\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_568b2f9bff6eb845","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'input', 1, '{"role":"user","content":"children at once"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'input', 1, '{"role":"user","content":"backing off"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('talk', '01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 'input', 3, '{"role":"user","content":"turn 2"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_c5ff87c060005ec5","type":"function","function":{"name":"charge","arguments":"{\"order\":\"cut in an idempotent tool\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', '01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_f3756e3bf4dd94c2","content":"charged"}');
INSERT INTO public.message VALUES ('talk', '01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_a342dbfc9b422304","type":"function","function":{"name":"charge","arguments":"{\"order\":\"children in turn\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_146710a5457ff28c","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', '01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:1/model', 4, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_437e83333d004b2d","type":"function","function":{"name":"refund","arguments":"{\"order\":\"approval\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_fa43fc7095b17481","type":"function","function":{"name":"charge","arguments":"{\"order\":\"children at once\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_5d5afa880826eb88","type":"function","function":{"name":"charge","arguments":"{\"order\":\"backing off\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_c5ff87c060005ec5","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_a342dbfc9b422304","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', '01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:1/model', 4, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_4613daf537b9ea35","type":"function","function":{"name":"ship","arguments":"{\"order\":\"cut in a tool\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'input', 1, '{"role":"user","content":"chain"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:draft/round:0/model/system:0', NULL, '{"role":"system","content":"Work.\n\nDraft it."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', '01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:1/model', 4, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_ccd5567458ae5c54","type":"function","function":{"name":"reserve","arguments":"{\"order\":\"cut in an idempotent tool\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_fa43fc7095b17481","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', '01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_5d5afa880826eb88","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/model', 4, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_323a1fb3fb96af94","type":"function","function":{"name":"ask_in_turn","arguments":"{\"order\":\"children in turn\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-c9d1-701e-8752-c027468c1639', 'input', 1, '{"role":"user","content":"part 1, quick\n\npart 2, slow\n\npart 3, quick\n\npart 4, slow"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:draft/round:0/model', NULL, '{"role":"assistant","content":"re: Draft it."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:draft/result', NULL, '{"extends":"input","text":"## state.steps.draft\nre: Draft it."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', '01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:polish/round:0/model/system:0', NULL, '{"role":"system","content":"Work.\n\nPolish it."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/model', 4, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_d13c318c0032573e","type":"function","function":{"name":"ask_at_once","arguments":"{\"order\":\"children at once\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 'input', NULL, '{"role":"user","content":"part 1, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 'round:0/model/system:0', NULL, '{"role":"system","content":"Read."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0d-7285-bc23-14aa5d684571', 'input', NULL, '{"role":"user","content":"part 2, slow"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0d-7285-bc23-14aa5d684571', 'round:0/model/system:0', NULL, '{"role":"system","content":"Read."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 'input', NULL, '{"role":"user","content":"part 3, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 'round:0/model/system:0', NULL, '{"role":"system","content":"Read."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 'input', NULL, '{"role":"user","content":"part 4, slow"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 'round:0/model/system:0', NULL, '{"role":"system","content":"Read."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-ca15-7027-8569-5c39614c4100', 'input', NULL, '{"role":"user","content":"children in turn, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-ca15-7027-8569-5c39614c4100', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 'round:0/model', NULL, '{"role":"assistant","content":"re: part 1, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-ca18-734a-a975-93388f088a53', 'input', NULL, '{"role":"user","content":"children at once, slow"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-ca18-734a-a975-93388f088a53', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-ca18-734a-a975-9339a8d4436e', 'input', NULL, '{"role":"user","content":"children at once, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-ca18-734a-a975-9339a8d4436e', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', '01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 'round:0/model', NULL, '{"role":"assistant","content":"re: part 3, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-ca15-7027-8569-5c39614c4100', 'round:0/model', NULL, '{"role":"assistant","content":"re: children in turn, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', '01a2c1fa-ca18-734a-a975-9339a8d4436e', 'round:0/model', NULL, '{"role":"assistant","content":"re: children at once, quick"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 'input', NULL, '{"role":"user","content":"children in turn, slow"}');
INSERT INTO public.message VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', '01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.message VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'input', 1, '{"role":"user","content":"done"}');
INSERT INTO public.message VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'round:0/model', 2, '{"role":"assistant","content":null,"tool_calls":[{"id":"call_84655b6d877ec100","type":"function","function":{"name":"charge","arguments":"{\"order\":\"done\"}"}}]}');
INSERT INTO public.message VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'round:0/tool:0', 3, '{"role":"tool","tool_call_id":"call_84655b6d877ec100","content":"charged"}');
INSERT INTO public.message VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', '01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'round:0/model/system:0', NULL, '{"role":"system","content":"Serve."}');
INSERT INTO public.receipt VALUES ('host-9191-6204', 48);
INSERT INTO public.sample VALUES (60, 1798550760, '{}');
INSERT INTO public.sample VALUES (3600, 1798549200, '{}');
INSERT INTO public.spec VALUES ('346bd6c98aec9e29d6341e2a1635bc5f', '{"name":"chained","title":null,"description":"","strategy":"chain","queue":"default","system_prompt":"Work.","prompt_template":null,"context_providers":[],"initial_history":[],"flush_memory":false,"model":null,"model_override":null,"model_api_parameters":{},"priced":false,"tools":[],"mcp_servers":[],"tool_mode":"native","actions":[],"allowed_agents":null,"input_schema":null,"output_schema":null,"state_schema":null,"initial_state":{},"max_steps":20,"timeout_seconds":3600.0,"budget_usd":null,"log_level":null,"chain":[{"id":"draft","prompt":"Draft it.","output_schema":null},{"id":"polish","prompt":"Polish it.","output_schema":null}],"output":{"file":null,"return_compiled_output":false},"handoff":null,"sampling":null,"chunking":null,"safe_dir":null,"nested_output":"inline","additional_authorized_imports":[],"role_type":"worker","capabilities":[],"specializations":[],"custom_suitability":false,"memory_enabled":false}', 1798550767.766575);
INSERT INTO public.spec VALUES ('896b0d504a13f1a75ca2b32d1759eb8c', '{"name":"clerk","title":null,"description":"","strategy":"tools","queue":"default","system_prompt":"Serve.","prompt_template":null,"context_providers":[],"initial_history":[],"flush_memory":false,"model":null,"model_override":null,"model_api_parameters":{},"priced":false,"tools":[{"name":"charge","description":"Take money.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":false,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300.0},{"name":"refund","description":"Send money back.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":false,"approval":true,"approval_timeout_seconds":null,"timeout_seconds":300.0},{"name":"ship","description":"Send the goods.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":false,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300.0},{"name":"reserve","description":"Set the goods aside.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300.0},{"name":"ask_in_turn","description":"Ask two colleagues, one after the other.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300.0},{"name":"ask_at_once","description":"Ask two colleagues side by side.","parameters":{"additionalProperties":false,"properties":{"order":{"type":"string"}},"required":["order"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300.0}],"mcp_servers":[],"tool_mode":"native","actions":[],"allowed_agents":null,"input_schema":null,"output_schema":null,"state_schema":null,"initial_state":{},"max_steps":20,"timeout_seconds":3600.0,"budget_usd":null,"log_level":null,"chain":[],"output":{"file":null,"return_compiled_output":false},"handoff":null,"sampling":null,"chunking":null,"safe_dir":null,"nested_output":"inline","additional_authorized_imports":[],"role_type":"worker","capabilities":[],"specializations":[],"custom_suitability":false,"memory_enabled":false}', 1798550767.766575);
INSERT INTO public.spec VALUES ('ef103c3434b4faae0b538c6532247ec8', '{"name":"reader","title":null,"description":"","strategy":"tools","queue":"default","system_prompt":"Read.","prompt_template":null,"context_providers":[],"initial_history":[],"flush_memory":false,"model":null,"model_override":null,"model_api_parameters":{},"priced":false,"tools":[],"mcp_servers":[],"tool_mode":"native","actions":[],"allowed_agents":null,"input_schema":null,"output_schema":null,"state_schema":null,"initial_state":{},"max_steps":20,"timeout_seconds":3600.0,"budget_usd":null,"log_level":null,"chain":[],"output":{"file":null,"return_compiled_output":false},"handoff":null,"sampling":null,"chunking":{"mode":"map_paragraphs","max_chunk_tokens":50,"overlap_percent":null,"overlap_token":null,"max_output_items":null},"safe_dir":null,"nested_output":"inline","additional_authorized_imports":[],"role_type":"worker","capabilities":[],"specializations":[],"custom_suitability":false,"memory_enabled":false}', 1798550767.766575);
INSERT INTO public.step VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":360,"output_tokens":6,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550767.906344, 1798550767.931565);
INSERT INTO public.step VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"done"}', '"charged"', NULL, NULL, 1798550767.931565, 1798550767.936505);
INSERT INTO public.step VALUES ('01a2c1fa-c910-776c-9224-7fe013b00ba6', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":420,"output_tokens":5,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550767.936505, 1798550767.94101);
INSERT INTO public.step VALUES ('01a2c1fa-c94a-75ee-9626-31760ca2cbbe', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":361,"output_tokens":3,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550767.957013, 1798550767.960057);
INSERT INTO public.step VALUES ('01a2c1fa-c97e-725e-b5cb-4f2bcd372f56', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":364,"output_tokens":6,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.008322, 1798550768.016649);
INSERT INTO public.step VALUES ('01a2c1fa-c97e-725e-b5cb-4f2c86ba2340', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":364,"output_tokens":6,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.012178, 1798550768.022606);
INSERT INTO public.step VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":361,"output_tokens":7,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.06386, 1798550768.073307);
INSERT INTO public.step VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":364,"output_tokens":10,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.06932, 1798550768.080934);
INSERT INTO public.step VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":362,"output_tokens":8,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.073307, 1798550768.088243);
INSERT INTO public.step VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"approval"}', '"charged"', NULL, NULL, 1798550768.073307, 1798550768.088243);
INSERT INTO public.step VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":365,"output_tokens":11,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.080934, 1798550768.094969);
INSERT INTO public.step VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"cut in a model call"}', '"charged"', NULL, NULL, 1798550768.080934, 1798550768.094969);
INSERT INTO public.step VALUES ('01a2c1fa-c9b7-774e-a90d-f5501b1ea769', 'round:1/model', 7, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, NULL, 1798550768.094969, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9ca-77c8-bc5d-9b3009d2361a', 'round:0/model', 3, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, NULL, 1798550768.094969, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":363,"output_tokens":9,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.088243, 1798550768.10129);
INSERT INTO public.step VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"cut in a tool"}', '"charged"', NULL, NULL, 1798550768.088243, 1798550768.10129);
INSERT INTO public.step VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":422,"output_tokens":7,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.088243, 1798550768.113531);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":363,"output_tokens":9,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.094969, 1798550768.113531);
INSERT INTO public.step VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"cut in an idempotent tool"}', '"charged"', NULL, NULL, 1798550768.094969, 1798550768.113531);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"children in turn"}', '"charged"', NULL, NULL, 1798550768.10129, 1798550768.119379);
INSERT INTO public.step VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":362,"output_tokens":8,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.094969, 1798550768.113531);
INSERT INTO public.step VALUES ('01a2c1fa-c9b2-7674-9bc8-832bbd49e4e1', 'round:1/tool:0/approval', 9, 'approval', 'refund', 'waiting', 1, '{"id":"01a2c1fa-c9ee-77d3-8e83-dd31905d6bd8","step":"round:1/tool:0","tool":"refund","arguments":{"order":"approval"},"why":null}', NULL, NULL, NULL, 1798550768.113531, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":424,"output_tokens":8,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.10129, 1798550768.119379);
INSERT INTO public.step VALUES ('01a2c1fa-c9ba-74c9-83f3-f132773c2943', 'round:1/tool:0', 9, 'tool', 'ship', 'started', 1, '{"order":"cut in a tool"}', NULL, NULL, NULL, 1798550768.119379, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":430,"output_tokens":12,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.113531, 1798550768.126766);
INSERT INTO public.step VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:1/tool:0', 9, 'tool', 'reserve', 'started', 1, '{"order":"cut in an idempotent tool"}', NULL, NULL, NULL, 1798550768.126766, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":426,"output_tokens":10,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.119379, 1798550768.138397);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"children at once"}', '"charged"', NULL, NULL, 1798550768.113531, 1798550768.138397);
INSERT INTO public.step VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:0/tool:0', 5, 'tool', 'charge', 'succeeded', 1, '{"order":"backing off"}', '"charged"', NULL, NULL, 1798550768.113531, 1798550768.138397);
INSERT INTO public.step VALUES ('01a2c1fa-c9bf-748b-8e87-ff869c4b2e09', 'round:1/tool:0/emit:0', 9, 'note', '', 'succeeded', 1, NULL, NULL, NULL, NULL, 1798550768.143526, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'input_file', 2, 'note', '', 'succeeded', 1, NULL, '"part 1, quick\n\npart 2, slow\n\npart 3, quick\n\npart 4, slow"', NULL, NULL, 1798550768.143526, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:draft/round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"chain:draft/round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, '{"input_tokens":43,"output_tokens":4,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.126766, 1798550768.143526);
INSERT INTO public.step VALUES ('01a2c1fa-c9e4-720b-8822-dc9a3f914f5d', 'chain:polish/round:0/model', 5, 'model', 'scripted', 'started', 1, '{"system":"chain:polish/round:0/model/system:0","shortened":0,"messages":["chain:draft/result"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, NULL, 1798550768.143526, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:1', 4, 'agent', 'reader', 'waiting', 1, '{"job_id":"01a2c1fa-ca0d-7285-bc23-14aa5d684571","input":"part 2, slow"}', NULL, NULL, NULL, 1798550768.143526, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:3', 6, 'agent', 'reader', 'waiting', 1, '{"job_id":"01a2c1fa-ca0e-720b-bcf7-149ff7cb755c","input":"part 4, slow"}', NULL, NULL, NULL, 1798550768.143526, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/model', 7, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', NULL, NULL, '{"input_tokens":426,"output_tokens":10,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.138397, 1798550768.148243);
INSERT INTO public.step VALUES ('01a2c1fa-c9c8-7334-9baa-8ce990cec312', 'round:1/model', 7, 'model', 'scripted', 'waiting', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["round:0/model","round:0/tool:0"],"after":"round:0/model"}', '{"failures":1,"waited_seconds":30.208488583115507}', '{"code":"model_unavailable","message":"The model \"scripted\" at 127.0.0.1:44267 answered 503: \"Service Unavailable\"."}', NULL, 1798550768.138397, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/tool:0', 9, 'tool', 'ask_at_once', 'started', 1, '{"order":"children at once"}', NULL, NULL, NULL, 1798550768.148243, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/tool:0/agent:0', 10, 'agent', 'clerk', 'waiting', 1, '{"job_id":"01a2c1fa-ca18-734a-a975-93388f088a53","input":"children at once, slow"}', NULL, NULL, NULL, 1798550768.158564, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:0', 3, 'agent', 'reader', 'succeeded', 1, '{"job_id":"01a2c1fa-ca0d-7285-bc23-14a9a10eec81","input":"part 1, quick"}', '"re: part 1, quick"', NULL, NULL, 1798550768.143526, 1798550768.171466);
INSERT INTO public.step VALUES ('01a2c1fa-c9d1-701e-8752-c027468c1639', 'chunk:2', 5, 'agent', 'reader', 'succeeded', 1, '{"job_id":"01a2c1fa-ca0e-720b-bcf7-149eb8437c64","input":"part 3, quick"}', '"re: part 3, quick"', NULL, NULL, 1798550768.143526, 1798550768.179157);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/tool:0/agent:0', 10, 'agent', 'clerk', 'succeeded', 1, '{"job_id":"01a2c1fa-ca15-7027-8569-5c39614c4100","input":"children in turn, quick"}', '"re: children in turn, quick"', NULL, NULL, 1798550768.153212, 1798550768.186483);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/tool:0', 9, 'tool', 'ask_in_turn', 'started', 2, '{"order":"children in turn"}', NULL, NULL, NULL, 1798550768.138397, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-ca0d-7285-bc23-14aa5d684571', 'round:0/model', 3, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, NULL, 1798550768.162911, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-ca0e-720b-bcf7-149ff7cb755c', 'round:0/model', 3, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, NULL, 1798550768.167546, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-ca0d-7285-bc23-14a9a10eec81', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, '{"input_tokens":42,"output_tokens":5,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.162911, 1798550768.171466);
INSERT INTO public.step VALUES ('01a2c1fa-ca0e-720b-bcf7-149eb8437c64', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":[],"output_schema":null}', NULL, NULL, '{"input_tokens":42,"output_tokens":5,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.167546, 1798550768.179157);
INSERT INTO public.step VALUES ('01a2c1fa-ca18-734a-a975-93388f088a53', 'round:0/model', 3, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, NULL, 1798550768.179157, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-ca15-7027-8569-5c39614c4100', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":365,"output_tokens":7,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.171466, 1798550768.186483);
INSERT INTO public.step VALUES ('01a2c1fa-ca18-734a-a975-9339a8d4436e', 'round:0/model', 3, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, '{"input_tokens":365,"output_tokens":7,"cached_tokens":0,"reasoning_tokens":0,"cost_usd":null}', 1798550768.179157, 1798550768.191594);
INSERT INTO public.step VALUES ('01a2c1fa-c9c5-73da-806d-a3e120c6ddc0', 'round:1/tool:0/agent:1', 11, 'agent', 'clerk', 'succeeded', 1, '{"job_id":"01a2c1fa-ca18-734a-a975-9339a8d4436e","input":"children at once, quick"}', '"re: children at once, quick"', NULL, NULL, 1798550768.158564, 1798550768.191594);
INSERT INTO public.step VALUES ('01a2c1fa-c9c2-7437-a271-aeb58777a74a', 'round:1/tool:0/agent:1', 16, 'agent', 'clerk', 'waiting', 1, '{"job_id":"01a2c1fa-ca4c-7127-b7fb-03b191cc2323","input":"children in turn, slow"}', NULL, NULL, NULL, 1798550768.204646, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-ca4c-7127-b7fb-03b191cc2323', 'round:0/model', 3, 'model', 'scripted', 'started', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, NULL, 1798550768.211409, NULL);
INSERT INTO public.step VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'round:0/model', -2, 'model', 'scripted', 'succeeded', 1, '{"system":"round:0/model/system:0","shortened":0,"messages":["input"],"history":true,"tools":["charge","refund","ship","reserve","ask_in_turn","ask_at_once"],"output_schema":null}', NULL, NULL, NULL, 1798550767.906344, 1798550767.931565);
INSERT INTO public.step VALUES ('01a2c1fa-caa4-710c-a921-1d7c576dcf41', 'round:0/tool:0', 0, 'tool', 'charge', 'succeeded', 1, '{"order":"done"}', '"charged"', NULL, NULL, 1798550767.931565, 1798550767.936505);
INSERT INTO public.tally VALUES ('clerk', 'queue_wait', 50, 1181737255, 2, 25);
INSERT INTO public.tally VALUES ('reader', 'queue_wait', 10, 1181737255, 1, 10);
INSERT INTO public.tally VALUES ('reader', 'queue_wait', 50, 1181737255, 1, 15);
INSERT INTO public.tally VALUES ('reader', 'succeeded', 50, 1181737255, 2, 64);
INSERT INTO public.tally VALUES ('clerk', 'queue_wait', 10, 1181737255, 4, 35);
INSERT INTO public.tally VALUES ('clerk', 'succeeded', 50, 1181737255, 6, 182);
INSERT INTO public.taskhand_version VALUES ('0001');
INSERT INTO public.usage VALUES (20816, 'chained', 'scripted', 897, 1, 0, 0, 1, 43, 4, 0, 0, 0, 0);
INSERT INTO public.usage VALUES (20816, 'reader', 'scripted', 897, 2, 0, 0, 2, 84, 10, 0, 0, 0, 0);
INSERT INTO public.usage VALUES (20816, 'clerk', 'scripted', 897, 20, 1, 0, 19, 7267, 149, 0, 0, 0, 0);
INSERT INTO public.worker VALUES ('host-9191-6204', '["default"]', 1000, '{"clerk":"896b0d504a13f1a75ca2b32d1759eb8c","reader":"ef103c3434b4faae0b538c6532247ec8","chained":"346bd6c98aec9e29d6341e2a1635bc5f"}', '{"agent_call":{"name":"agent_call","description":"Run another agent on a text or on a file, and return its result.","parameters":{"additionalProperties":false,"properties":{"agent":{"description":"The agent''s id.","type":"string"},"input_text":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null,"description":"The text to give it."},"input_file":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null,"description":"Instead of text, a file''s path. {base_directory} is the folder of your own input file."}},"required":["agent"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_append_text":{"name":"filesystem_append_text","description":"Add text to the end of a file, which is created if it is missing. Returns its path.","parameters":{"additionalProperties":false,"properties":{"path":{"type":"string"},"content":{"type":"string"}},"required":["path","content"],"type":"object"},"idempotent":false,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_delete_file":{"name":"filesystem_delete_file","description":"Delete a file.","parameters":{"additionalProperties":false,"properties":{"path":{"type":"string"}},"required":["path"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_find_closest_file":{"name":"filesystem_find_closest_file","description":"Find the file in a folder whose name is most like the given one. Returns its path.","parameters":{"additionalProperties":false,"properties":{"directory":{"type":"string"},"name":{"type":"string"}},"required":["directory","name"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_list_files":{"name":"filesystem_list_files","description":"List the names in a folder. The names of folders end in a slash.","parameters":{"additionalProperties":false,"properties":{"directory":{"default":".","type":"string"}},"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_read_text":{"name":"filesystem_read_text","description":"Read a text file.","parameters":{"additionalProperties":false,"properties":{"path":{"type":"string"}},"required":["path"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"filesystem_write_text":{"name":"filesystem_write_text","description":"Create or replace a text file, and any missing folders. Returns its path.","parameters":{"additionalProperties":false,"properties":{"path":{"type":"string"},"content":{"type":"string"}},"required":["path","content"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"python_interpreter":{"name":"python_interpreter","description":"Run Python code, and return what it prints and the value of its last line. Nothing is kept between calls, and there is no network. It may import: collections, datetime, itertools, json, math, random, re, statistics, time, unicodedata.","parameters":{"additionalProperties":false,"properties":{"code":{"type":"string"}},"required":["code"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"recall":{"name":"recall","description":"Search the facts that you stored and the tasks that you did. The best match comes first.","parameters":{"additionalProperties":false,"properties":{"query":{"default":"","description":"Words to look for. Leave it empty for the newest entries.","type":"string"},"tags":{"anyOf":[{"items":{"maxLength":100,"minLength":1,"type":"string"},"maxItems":20,"type":"array"},{"type":"null"}],"default":null,"description":"Give only entries that have all of these."},"limit":{"default":5,"description":"The most entries to give.","maximum":20,"minimum":1,"type":"integer"}},"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"remember":{"name":"remember","description":"Store a fact for later tasks.","parameters":{"additionalProperties":false,"properties":{"content":{"description":"The fact, in words that make sense by themselves.","maxLength":10000,"minLength":1,"type":"string"},"tags":{"anyOf":[{"items":{"maxLength":100,"minLength":1,"type":"string"},"maxItems":20,"type":"array"},{"type":"null"}],"default":null,"description":"Short labels to find it by."}},"required":["content"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"shell_run":{"name":"shell_run","description":"Run a command with sh. It sees only the working files and the system''s programs, and has no network.","parameters":{"additionalProperties":false,"properties":{"command":{"description":"The command line.","type":"string"},"cwd":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null,"description":"The folder to run it in."},"timeout_seconds":{"default":30,"description":"When to stop it.","exclusiveMinimum":0,"maximum":240.0,"type":"number"}},"required":["command"],"type":"object"},"idempotent":false,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"visit_webpage":{"name":"visit_webpage","description":"Read a web page as Markdown.","parameters":{"additionalProperties":false,"properties":{"url":{"description":"Its address, starting with http:// or https://.","type":"string"}},"required":["url"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300},"web_search":{"name":"web_search","description":"Search the web. Returns the title, address and summary of the best results.","parameters":{"additionalProperties":false,"properties":{"query":{"type":"string"}},"required":["query"],"type":"object"},"idempotent":true,"approval":false,"approval_timeout_seconds":null,"timeout_seconds":300}}', '[]', '{}', false, 1798550767.766575, 1798550767.827789, 1798550770.827789);
SELECT pg_catalog.setval('public.memory_number_seq', 1, false);
ALTER TABLE ONLY public.agent
    ADD CONSTRAINT agent_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.api_key
    ADD CONSTRAINT api_key_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.approval
    ADD CONSTRAINT approval_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.batch
    ADD CONSTRAINT batch_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.batch_row
    ADD CONSTRAINT batch_row_pkey PRIMARY KEY (batch_id, "position");
ALTER TABLE ONLY public.budget
    ADD CONSTRAINT budget_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.conversation
    ADD CONSTRAINT conversation_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.event
    ADD CONSTRAINT event_pkey PRIMARY KEY (conversation_id, seq, job_id);
ALTER TABLE ONLY public.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (job_id, "position");
ALTER TABLE ONLY public.job
    ADD CONSTRAINT job_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.memory
    ADD CONSTRAINT memory_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.message
    ADD CONSTRAINT message_pkey PRIMARY KEY (conversation_id, job_id, key);
ALTER TABLE ONLY public.receipt
    ADD CONSTRAINT receipt_pkey PRIMARY KEY (worker_id);
ALTER TABLE ONLY public.sample
    ADD CONSTRAINT sample_pkey PRIMARY KEY (every_seconds, at);
ALTER TABLE ONLY public.spec
    ADD CONSTRAINT spec_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.step
    ADD CONSTRAINT step_pkey PRIMARY KEY (job_id, key);
ALTER TABLE ONLY public.tally
    ADD CONSTRAINT tally_pkey PRIMARY KEY (agent, measure, up_to_ms, shard);
ALTER TABLE ONLY public.taskhand_version
    ADD CONSTRAINT taskhand_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.usage
    ADD CONSTRAINT usage_pkey PRIMARY KEY (day, agent, model, shard);
ALTER TABLE ONLY public.webhook
    ADD CONSTRAINT webhook_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.worker
    ADD CONSTRAINT worker_pkey PRIMARY KEY (id);
CREATE UNIQUE INDEX api_key_hash ON public.api_key USING btree (hash);
CREATE INDEX approval_conversation ON public.approval USING btree (conversation_id);
CREATE INDEX approval_expiry ON public.approval USING btree (expires_at) WHERE (status = 'pending'::text);
CREATE INDEX approval_pending ON public.approval USING btree (id) WHERE (status = 'pending'::text);
CREATE INDEX batch_fingerprint ON public.batch USING btree (fingerprint) WHERE (fingerprint IS NOT NULL);
CREATE INDEX batch_idempotency ON public.batch USING btree (idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX batch_row_active ON public.batch_row USING btree (job_id) WHERE (state = 'active'::text);
CREATE INDEX batch_row_failed ON public.batch_row USING btree (batch_id, "position") WHERE (state = 'failed'::text);
CREATE INDEX batch_row_next ON public.batch_row USING btree (batch_id, "position") WHERE (state = 'next'::text);
CREATE INDEX batch_unsettled ON public.batch USING btree (id) WHERE ((status = ANY (ARRAY['preparing'::text, 'running'::text, 'discarded'::text])) OR (active > 0));
CREATE INDEX budget_conversation ON public.budget USING btree (conversation_id) WHERE (conversation_id IS NOT NULL);
CREATE INDEX event_job ON public.event USING btree (job_id, job_seq) WHERE (job_seq IS NOT NULL);
CREATE UNIQUE INDEX job_active_turn ON public.job USING btree (conversation_id) WHERE ((turn IS NOT NULL) AND (finished_at IS NULL) AND ((waiting_on IS NULL) OR (waiting_on <> 'turn'::text)));
CREATE INDEX job_agent ON public.job USING btree (agent, id);
CREATE INDEX job_batch ON public.job USING btree (batch_id, id) WHERE (batch_id IS NOT NULL);
CREATE UNIQUE INDEX job_child ON public.job USING btree (parent_id, parent_key) WHERE (parent_id IS NOT NULL);
CREATE INDEX job_conversation ON public.job USING btree (conversation_id, id);
CREATE INDEX job_due ON public.job USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX job_finished ON public.job USING btree (finished_at) WHERE (finished_at IS NOT NULL);
CREATE UNIQUE INDEX job_idempotency ON public.job USING btree (idempotency_key) WHERE (idempotency_key IS NOT NULL);
CREATE INDEX job_parked ON public.job USING btree (agent) WHERE (waiting_on = 'agent_stopped'::text);
CREATE INDEX job_running ON public.job USING btree (worker_id) WHERE (status = 'running'::text);
CREATE INDEX job_sent ON public.job USING btree (queue, priority, sent_at) WHERE ((status = 'queued'::text) AND (sent_at IS NOT NULL));
CREATE INDEX job_status ON public.job USING btree (status, id);
CREATE INDEX memory_agent ON public.memory USING btree (agent, number);
CREATE INDEX memory_conversation ON public.memory USING btree (conversation_id) WHERE (conversation_id IS NOT NULL);
CREATE UNIQUE INDEX memory_id ON public.memory USING btree (id);
CREATE INDEX memory_scope ON public.memory USING btree (agent, scope, number);
CREATE INDEX memory_terms ON public.memory USING gin (array_to_tsvector(string_to_array(terms, ' '::text))) WITH (fastupdate=off);
CREATE INDEX message_history ON public.message USING btree (conversation_id, seq) WHERE (seq IS NOT NULL);
CREATE INDEX webhook_batch ON public.webhook USING btree (batch_id) WHERE (batch_id IS NOT NULL);
CREATE INDEX webhook_conversation ON public.webhook USING btree (conversation_id) WHERE (conversation_id IS NOT NULL);
CREATE INDEX webhook_due ON public.webhook USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX webhook_job ON public.webhook USING btree (job_id) WHERE (job_id IS NOT NULL);
CREATE INDEX webhook_status ON public.webhook USING btree (status, id);
