-- Tells a stream from a response that only states no length, which is whole, or large, within a moment.
-- HAProxy decides on compression before any http-response rule runs, and passes over a response that names an encoding.
-- An action that returns nothing would repeat its last result.
local moment, large_start = 20, 12000

-- A rule whose condition waited for the headers would pass the server's close on to the client, and so spoil a replay.
core.register_action("lbctl_await_headers", {"tcp-res"}, function(txn)
  return txn.res:input() == 0 and txn.res:may_recv() and act.YIELD or act.CONTINUE
end)

core.register_action("lbctl_mark_stream", {"tcp-res"}, function(txn)
  local is_whole = txn.sf:internal_htx_has_eom() == "1" or not txn.res:may_recv()
  if is_whole or txn.res:input() >= large_start then return act.CONTINUE end

  local deadline = txn:get_var("txn.lbctl_stream_deadline") or milliseconds() + moment
  if milliseconds() < deadline then
    txn:set_var("txn.lbctl_stream_deadline", deadline)
    act.wake_time(deadline - milliseconds())
    return act.YIELD
  end
  txn.http:res_add_header("content-encoding", "identity")
  txn:set_var("txn.lbctl_is_stream", true)
  return act.CONTINUE
end)
