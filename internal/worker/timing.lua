local buckets, failures = Map.new(bucket_map, Map._int), Map.new(failure_map, Map._str)

-- Each thread has keys of its own, so that no count is lost between the look-up and the change.
core.register_fetches("lbctl_time_failure", function(txn)
  local began = txn:get_var("txn.lbctl_began")
  if not began then return "" end
  local now = core.now()
  local bucket = buckets:lookup(now.sec * 1000 + now.usec // 1000 - began)
  local key = table.concat({bucket, txn.sf:be_name(), txn.sf:srv_name(), core.thread}, "/")
  core.set_map(failure_map, key, tostring((tonumber(failures:lookup(key)) or 0) + 1))
  return key
end)
