// Example queries for the SQL tab.

/** @type {Record<string, string>} */
export const EXAMPLES = {
  "Longest slices": `select id, name, dur, self_dur
from slice
order by dur desc
limit 100`,
  "Self time by name": `select name, count(*) as count,
  sum(self_dur) / 1e6 as self_ms
from slice
where coalesce(category, '') not in
  ('gpu_user_annotation', 'critical path')
group by name
order by self_ms desc`,
  "Kernels by time": `select name, count(*) as count,
  sum(dur) / 1e6 as total_ms
from slice
where kind = 'kernel'
group by name
order by total_ms desc`,
  "Launch delays": `select work.id, work.name,
  work.ts - launch.ts as delay
from flow
join slice launch on launch.id = slice_out
join slice work on work.id = slice_in
where flow.kind = 'launch'
order by delay desc`,
  "Gaps on devices": `select id, name, ts - lag(ts + dur) over (
  partition by track_id order by ts) as gap
from slice
where kind in ('kernel', 'copy', 'collective')
order by gap desc nulls last`,
  "Slices by an argument": `select id, name,
  arg(args, 'bytes')::bigint as bytes
from slice
where kind = 'copy'
order by bytes desc nulls last`,
  "Hottest sampled functions": `select name, unit, sum(weight) as weight
from sample
group by name, unit
order by weight desc`,
  "Tables and columns": `select table_name, column_name, data_type
from information_schema.columns`,
};
