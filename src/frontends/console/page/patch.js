// Takes apart what `motte diff --digest` prints. Pure.
//
// The box cannot start a line of that: a file's lines follow a sign, and a commit's message is indented. A line that
// fits nowhere becomes a note, so that nothing which was printed goes unseen.

const APPLY = /^# motte apply (\S+) --expect ([0-9a-f]{64})$/;
const PATCH_HEAD = /^(index |--- |\+\+\+ |(new|deleted) file mode |(old|new) mode |(dis)?similarity |rename |Binary )/;
const COMMIT_HEAD = /^(Author|AuthorDate|Commit|CommitDate|Merge): +(.*)/;
const COMMITTED = /^# (?:added|modified|deleted) +(.*), as committed above$/;
const ESCAPES = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** A name as git quotes it. A name that is not UTF-8 stays quoted. @type {(name: string) => string} */
function unquote(name) {
  const encode = (all, code = all) => code.length === 3 ? `%${parseInt(code, 8).toString(16).padStart(2, "0")}`
    : encodeURIComponent(ESCAPES[code] ?? code);
  if (!name.startsWith('"')) return name;
  try {
    return decodeURIComponent(name.replace(/^"|"$/g, "").replace(/\\([0-7]{3}|.)|%/g, encode));
  } catch {
    return name;
  }
}

/** @type {(name: string) => string} */
const withoutSide = (name) => unquote(name).replace(/^("?)[ab]\//, "$1");

/** Without a rename its two names are the same, so the second is the second half.
 * @type {(line: string, origin: object|string) => object} */
function beginPatch(line, origin) {
  const names = line.slice("diff --git ".length), path = withoutSide(names.slice(Math.ceil(names.length / 2)));
  return { path, origin, change: "modified", remarks: [], lines: [], added: 0, removed: 0 };
}

/** @type {(patch: object, line: string) => void} */
function readHead(patch, line) {
  if (line.startsWith("rename to ")) Object.assign(patch, { path: unquote(line.slice(10)), change: "renamed" });
  else if (line.startsWith("rename from ")) patch.remarks.push(`renamed from ${unquote(line.slice(12))}`);
  else if (/^(new|deleted) file/.test(line)) patch.change = line.startsWith("new") ? "added" : "deleted";
  if (/^(Binary |old mode|new mode|new file mode (?!100644))/.test(line))
    patch.remarks.push(line.startsWith("Binary") ? "binary or very large, and NOT SHOWN"
      : line.replace("new file mode 120000", "a symbolic link").replace("new file mode 100755", "executable"));
}

/** Each patch has an `origin`: its commit, or words for a version that is in none.
 * @type {(text: string) => {notes: string[], commits: object[], patches: object[], apply?: object}} */
export function parseDiff(text) {
  const lines = text.split("\n").slice(0, -1), diff = { notes: [], commits: [], patches: [] };
  const [, changes, expect] = lines.at(-1)?.match(APPLY) ?? [];
  const committed = new Set(); // the paths that have a patch in a commit, and so need no note to say that
  let commit = null, patch = null, origin = "staged", notes = [];
  if (expect) diff.apply = { changes, expect };
  for (const line of expect ? lines.slice(0, -1) : lines) {
    if (patch && (patch.lines.length ? /^[-+ @\\]/ : /^@@/).test(line)) {
      patch.lines.push(line);
      patch.added += line[0] === "+";
      patch.removed += line[0] === "-";
    } else if (patch && PATCH_HEAD.test(line)) {
      readHead(patch, line);
    } else if (line.startsWith("diff --git ")) {
      diff.patches.push(patch = Object.assign(beginPatch(line, commit ?? origin), { notes }));
      if (commit) committed.add(patch.path);
      notes = [];
    } else if (/^commit [0-9a-f]{40,64}$/.test(line)) {
      diff.commits.push(commit = { id: line.slice(7), head: {}, message: [] });
      [patch, notes] = [null, []];
    } else if (commit && !patch && COMMIT_HEAD.test(line)) {
      commit.head[line.match(COMMIT_HEAD)[1]] = line.match(COMMIT_HEAD)[2];
    } else if (commit && !patch && line.startsWith("    ")) {
      commit.message.push(line.slice(4));
    } else if (line) {
      const heading = { "# files:": "not committed", "# already in your folder:": "already in your folder",
        "# waiting for `motte apply`:": "staged" }[line];
      if (line.startsWith("#")) commit = patch = null;
      if (typeof heading === "string") origin = heading;
      else if (!committed.has(line.match(COMMITTED)?.[1])) {
        diff.notes.push(line.replace(/^# /, ""));
        notes.push(diff.notes.at(-1));
      }
    }
  }
  return diff;
}
