// usage: node console_driver.js MODULES CHROMIUM
// Each line of stdin is JavaScript as a JSON string, which is run with Playwright's `page` and `context`. Each gets a
// line with its result, and with what the pages have loaded and complained of. `null` starts a new context.
const [modules, executablePath] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

(async () => {
  // Its own calls home would reach the name server of whichever test runs beside this one.
  const rules = "MAP rebound.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE localhost";
  const browser = await chromium.launch({ executablePath, args: [`--host-resolver-rules=${rules}`] });
  let context, page, loaded, errors;
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const steps = JSON.parse(line);
    if (steps === null) {
      await context?.close();
      [loaded, errors] = [new Set(), []];
      context = await browser.newContext({ viewport: { width: 1280, height: 800 },
        permissions: ["notifications", "clipboard-read", "clipboard-write"] });
      context.setDefaultTimeout(30000);
      context.on("request", (request) => loaded.add(new URL(request.url()).origin));
      context.on("weberror", (error) => errors.push(error.error().stack));
      context.on("console", (message) => errors.push(message.text()));
      page = await context.newPage();
    }
    const click = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
    const see = (text, within = page) => within.getByText(text).first().waitFor();
    const shown = async () => (await page.innerText("body")).replace(/\s+/g, " ").slice(0, 2000);
    const run = new (async () => {}).constructor("page", "context", "click", "see", steps ?? "");
    const outcome = await run(page, context, click, see).then((result) => ({ result }),
      async (error) => ({ failure: `${error.stack}\n${await shown()}` }));
    console.log(JSON.stringify({ ...outcome, loaded: [...loaded], errors }));
  }
  await browser.close();
})();
