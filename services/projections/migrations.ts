/** Applied in order, and never edited once released. The database holds no content, and can be rebuilt from the logs. */
export const MIGRATIONS: readonly string[] = [
  `create table runnel_checkpoint (
     single boolean primary key default true check (single),
     deployment text not null,
     positions text not null
   );
   create table runnel_runs (
     run_id uuid primary key,
     tenant text not null,
     principal text not null,
     labels text[],
     version_hash text not null,
     spec_name text not null,
     thread_id uuid,
     parent_run_id uuid,
     admit_ms bigint not null,
     update_ms bigint not null,
     lifecycle text not null,
     terminal_state text,
     wait_kinds text[],
     turns integer not null,
     input bigint not null,
     cache_read bigint not null,
     cache_write bigint not null,
     output bigint not null,
     reasoning bigint not null,
     known_cost numeric not null,
     model_calls integer not null,
     calls_without_usage integer not null,
     calls_without_cost integer not null
   );
   create index runnel_runs_by_time on runnel_runs (admit_ms, run_id);
   create index runnel_runs_by_tenant on runnel_runs (tenant, admit_ms, run_id);
   create index runnel_runs_unsettled on runnel_runs (tenant, admit_ms, run_id) where terminal_state is null;
   create index runnel_runs_by_thread on runnel_runs (thread_id) where thread_id is not null;
   create index runnel_runs_by_parent on runnel_runs (parent_run_id, admit_ms, run_id) where parent_run_id is not null;
   create index runnel_runs_by_label on runnel_runs using gin (labels) where labels is not null;`,
  // What `usage` needs of erased Runs. It must keep the columns of runnel_runs, in their order.
  `create table runnel_erased (like runnel_runs, primary key (run_id));
   create index runnel_erased_by_age on runnel_erased (update_ms);
   create index runnel_erased_by_tenant on runnel_erased (tenant, admit_ms);`,
  // So that looking for what is rare does not read all that is common.
  `create index runnel_runs_ended_badly on runnel_runs (tenant, admit_ms, run_id) where terminal_state <> 'completed';
   create index runnel_runs_by_principal on runnel_runs (principal, admit_ms, run_id) where principal <> '';
   create index runnel_runs_by_spec on runnel_runs (spec_name);
   create index runnel_runs_by_version on runnel_runs (version_hash);`,
  // Runs that are left out from `position` on, until a release that reads `format` comes to them.
  `create table runnel_unread (
     run_id text primary key,
     tenant text not null,
     position bigint not null,
     format integer not null
   );
   create index runnel_unread_by_tenant on runnel_unread (tenant);`,
];
