#!lua flags=allow-oom
-- Settle jobs whose executor cannot: it crashed, timed out, or lost its lease.
-- request: a list of settlements    returns: JSON {now, refused?, stuck?, problems}
-- include request
-- include waiting
-- include problems
-- include endings
-- include settle
local reply = {now = now, problems = {}}
settle_all(request, reply)
return cjson.encode(reply)
