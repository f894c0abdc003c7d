-- These are services and not actions, since the rules for an action's answer could not call Lua again.
local function reply(applet, status, body)
  applet:set_status(status)
  if status ~= 204 and status ~= 304 then
    applet:add_header("content-length", tostring(#body))
  end
  applet:start_response()
  if applet.method ~= "HEAD" and body ~= "" then
    applet:send(body)
  end
end

core.register_service("lbctl_answer", "http", function(applet)
  local status, content_type, body = applet:get_var("txn.lbctl_answer"):match("^(%d+),([^,]*),(.*)")
  if content_type ~= "" then
    applet:add_header("content-type", unescape(content_type))
  end
  reply(applet, tonumber(status), unescape(body))
end)

-- Gives the client a verifier's refusal.
core.register_service("lbctl_relay", "http", function(applet)
  local answer = applet:get_priv()
  for name, header in pairs(answer.headers) do
    for _, value in ipairs(not_passed_on[name] and {} or values_of(header)) do
      applet:add_header(name, value)
    end
  end
  reply(applet, answer.status, answer.body or "")
end)

core.register_service("lbctl_page", "http", function(applet)
  local id, chunks = applet:get_var("txn.lbctl_page"), {}
  for chunk in function() return values:lookup(id .. "/page/" .. #chunks + 1) end do
    chunks[#chunks + 1] = unescape(chunk)
  end
  applet:add_header("content-type", "text/html; charset=utf-8")
  applet:add_header("cache-control", "no-store")
  reply(applet, 503, table.concat(chunks))
end)
