
-- Sets the headers that the config has no line for, and returns those that are left: none.
local function set_headers(txn, variable, set, delete)
  for name, value in txn:get_var(variable):gmatch("&([^=;]+)=?([^;]*);") do
    if value == "" then
      delete(txn.http, name)
    else
      local text = value:gsub("%+", " "):gsub("%%(%x%x)", function(hex) return string.char(tonumber(hex, 16)) end)
      set(txn.http, name, text)
    end
  end
  return ""
end

-- These are fetches, since HAProxy 2.6 runs no Lua action on its own answers.
core.register_fetches("lbctl_request_headers", function(txn)
  return set_headers(txn, "txn.lbctl_request", txn.http.req_set_header, txn.http.req_del_header)
end)
core.register_fetches("lbctl_response_headers", function(txn)
  return set_headers(txn, "txn.lbctl_response", txn.http.res_set_header, txn.http.res_del_header)
end)
