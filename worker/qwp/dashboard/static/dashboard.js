// Every page works without this script, but for buttons that must be confirmed.
//
// What a page may ask for, inside <main>:
//
//   data-refresh="0.5"  Refresh this often, in seconds, or not at all if "off". It is read again
//                       after each refresh. Without it, a template that sets `live` gets 2.
//                       A page that asks for a number shows progress, and is never stopped.
//   data-dated          The page shows an earlier reading and its age, so it is never called live.
//   data-key="..."      Identifies an element among its siblings, from one refresh to the next.
//   data-hold           On a table whose rows have keys: they stay where they are while in use.
//   data-confirm="..."  On a button: the question to ask first.
//   data-ticks="..."    On a form with boxes named `key`: names the list that they belong to.
//                       ticks.js has the rest.
//   class="filters"     On a GET form. While it holds text that is not yet applied, buttons that
//                       act on all matches are refused.
//
// POST forms are sent by fetch, and their view ends with `redirect_after_change`. If that leads to
// this path, with no parameter that differs from this page's, the page is updated in place and
// keeps its URL. Otherwise the browser goes there.

import "./actions.js";
import { keepFresh } from "./refresh.js";

document.body.classList.add("scripted");
keepFresh();

// A page restored from the browser's memory has old figures, and may have outlived its sign-in.
addEventListener("pageshow", (event) => event.persisted && location.reload());
