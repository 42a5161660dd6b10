"""The archived site that reading.py reads. Each page has a second of its own, so a date names one page."""

from harness import capture

SITE = "https://town.example"
GAP = "<div style='height: 3000px'></div>"
DRAWING = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="900" height="70"><rect width="900" height="70"/></svg>'
)
ZIP = b"PK\x05\x06" + bytes(18)
CSV = b"year,sum\n2024,7\n"

SWAP = """<script>
const swap = async (url) => {
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  document.querySelector("main").replaceWith(page.querySelector("main"));
};
onpopstate = ({ state }) => swap(state?.url ?? (location.hash.slice(1) || "/app"));
const route = (url, method = "pushState") => swap(url).then(() => history[method]({ url }, "", url));
</script>"""
APP = f"""{SWAP}<nav>
<a href=/story onclick="route(this.href); return false">Push</a>
<button onclick="route('/story', 'replaceState')">Replace</button>
<button onclick="route('/unheard-of').catch(() => history.pushState(0, '', '/unheard-of'))">Invent</button>
<button onclick="location.hash = '/story'">Hash</button>
<button onclick="swap('/story')">Swap</button>
<button onclick="history.back()">Undo</button>
<button onclick="document.querySelector('main p').append(' Not so.')">Edit</button>
</nav><main><h1>App</h1><p>The front page of the town's own paper.</p></main>"""
FRONT = f"""<h1>Front</h1>
<a href=#end>To the end</a> <a href=/#end>To the end by address</a> <a href=/long#section>To a section</a>
<a href=/old>Moved</a> <a href=/absent>Absent</a> <a href=https://elsewhere.example/ target=_blank>Elsewhere</a>
<a href=/map.svg>Map</a> <a href=/note.txt>Note</a> <a href=/all.zip>ZIP</a> <a href=/sums>CSV</a>
<a href=/eager>Eager</a> <a href=/all.zip download>Save</a> <a href=/blocked download>Save a blocked file</a>
<a href=mailto:clerk@town.example>Write</a> <a href=tel:123 target=_blank>Call</a>
<a href=/blocked>Blocked</a> <span onclick="event.stopPropagation()"><a href=/story target=_top>Stopped</a></span>
<button onclick="location.href = '/story'">Script</button>
<button onclick="window.open('/story')">Window</button>
<form action=/find target=_blank><input name=q value=bridge aria-label=Words><button>Find</button></form>
{GAP}<p id=end>The end. <a href=/story>Story</a></p>{GAP}"""
HIDDEN = "<style id=hide>body { display: none !important }</style>"
#: Each hides the page, in one of the usual ways, unless it is in no frame.
ANTI_FRAMING = {
    "style": f"{HIDDEN}<script>if (self === top) hide.remove(); else top.location = self.location</script>",
    "erase": "<script>onload = () => { if (window.top !== window.self) document.body.innerHTML = '' }</script>",
    "write": "<script>if (parent.location != location) document.write('<!--')</script>",
    "file": f"{HIDDEN}<script src=/guard.js></script>",
    "alias": f"{HIDDEN}<script>const outer = top; if (outer === self) hide.remove()</script>",
}
#: Puts a document that runs no script into the frame, by a move that the reading view cannot make for it.
UNCAUGHT = """
const form = Object.assign(document.createElement("form"), { method: "post", action: "/posted" });
document.documentElement.append(form);
form.submit();"""

PAGES = {
    "/": FRONT,
    "/story": "<main><h1>Story</h1><p>Seven councillors voted for it.</p></main>",
    "/long": f"<h1>Long</h1>{GAP}<h2 id=section>Section</h2>{GAP}",
    "/find?q=bridge": "<h1>Found</h1>",
    "/blocked": "<h1>Blocked</h1>",
    "/app": APP,
    "/tidy?from=mail": "<h1>Tidy</h1><script>history.replaceState(null, '', location.pathname)</script>",
    "/wide": "<h1>Wide</h1><table width=1100><tr><td>Left<td align=right><a href=/story>Right</a></table>",
    "/frames": "<frameset rows=60,*><frame src=/head><frame src=/columns></frameset>",
    "/pane": f"""<body style="margin: 0; overflow: hidden"><h1>Pane</h1>
        <main style="height: 80vh; overflow: auto">{GAP}<a href=/story>Story</a>{GAP}</main>""",
    "/one-way": """<h1>One way</h1><p>Most of this page stays as it is, whichever story is shown.</p>
        <button onclick="story.textContent = 'Second'; history.pushState(0, '', '/story')">Next</button>
        <p id=story>First</p>""",
    "/head": "<p>The town",
    "/columns": "<frameset cols=200,*><frame name=menu src=/menu><frame name=main src=/long></frameset>",
    "/menu": """<base target=main><a href=/story>In main</a> <a href=/wide target=_top>On top</a>
        <a href=/plan>Plan</a> <a href=mailto:clerk@town.example>Write</a>
        <form action=/find><input type=hidden name=q value=bridge><button>Find</button></form>
        <form action=/part-0><button type=button onclick="form.submit()">Jump</button></form>""",
    "/eager": "<h1>Eager</h1><script>onload = () => history.pushState(1, '', '#opened')</script>",
    "/posts-late": f"<h1>Late</h1><button onclick='{UNCAUGHT}'>Post</button>",
    "/posts-early": f"<h1>Early</h1><script>{UNCAUGHT}</script>",
    "/ping": "<h1>Ping</h1><script>location.replace('/pong')</script>",
    "/pong": "<script>location.replace('/ping')</script>",
    **{f"/guarded-{way}": f"{markup}<h1>Guarded</h1>" for way, markup in ANTI_FRAMING.items()},
    **{f"/part-{n}": f"<h1>Part {n}</h1><a href=/part-{n + 1}>Next</a>" for n in range(16)},
}
FILES = {
    "/map.svg": ("image/svg+xml", DRAWING),
    "/note.txt": ("text/plain", "A <b>plain</b> note"),
    "/all.zip": ("application/zip", ZIP),
    "/plan": ("application/pdf", "%PDF-1.4"),
    "/sums": ("text/csv", CSV),
    "/guard.js": ("text/javascript", "top != self ? top.location.replace(location) : hide.remove()"),
}
PATHS = [*PAGES, *FILES, "/old", "/posted"]


def clock_of(path: str) -> str:
    return "10:{:02}:{:02}".format(*divmod(PATHS.index(path), 60))


def site() -> bytes:
    def at(path, body, media_type="text/html", *, headers=(), **options):
        time = f"2024-03-01T{clock_of(path)}Z"
        return capture(SITE + path, time, body, headers=[("Content-Type", media_type), *headers], **options)

    return b"".join(
        [
            *(at(path, f"<!DOCTYPE html><title>Page: {path}</title>{body}") for path, body in PAGES.items()),
            *(at(path, body, media_type) for path, (media_type, body) in FILES.items()),
            at("/old", "", status=301, headers=[("Location", "/long#section")]),
            at("/posted", "Thank you", "text/plain", method="POST"),
        ]
    )
