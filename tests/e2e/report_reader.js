// usage: node report_reader.js MODULES CHROMIUM PAGE STEPS
// Opens a report, runs STEPS with Playwright's `page`, and prints their result and all that was loaded.
const [modules, executablePath, path, steps] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

(async () => {
  // Its own calls home would reach the name server of whichever test runs beside this one.
  const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP * ~NOTFOUND"] });
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 } });
  const loaded = [], errors = [];
  page.on("request", (request) => request.url().startsWith("data:") || loaded.push(request.url()));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => errors.push(message.text()));
  await page.goto(`file://${path}`);
  const result = await new (async () => {}).constructor("page", steps)(page);
  console.log(JSON.stringify({ result, loaded, errors }));
  await browser.close();
})();
