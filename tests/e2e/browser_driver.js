// usage: node browser_driver.js MODULES ENDPOINT STEPS
// Connects, runs STEPS with Playwright's `browser`, `context` and `page`, and prints their result.
const [modules, endpoint, steps] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

(async () => {
  const patient = endpoint.startsWith("ws:") ? `${endpoint}&wait=600` : endpoint;
  const browser = await chromium.connectOverCDP(patient, { timeout: 0 });
  const [context] = browser.contexts();
  context.setDefaultTimeout(0);
  const run = new (async () => {}).constructor("browser", "context", "page", steps);
  console.log(JSON.stringify(await run(browser, context, context.pages()[0]) ?? null));
  await browser.close();
})();
