// usage: node console.js MODULES CHROMIUM LINK RUN
// Prints the median milliseconds that the console's page takes for each step. The page then stays open.
const [modules, executablePath, link, run] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

const ROUNDS = 5;

/** Runs in the page. Each step is timed until the frame after its result. */
async function measure(run) {
  const frame = () => new Promise(requestAnimationFrame);
  const has = (selector, text) => document.querySelector(selector)?.textContent.includes(text);
  const until = async (start, isDone) => {
    while (!isDone()) await frame();
    await frame();
    return performance.now() - start;
  };
  const timed = (act, isDone) => until(performance.now(), (act(), isDone));
  const search = (value) => () =>
    Object.assign(document.querySelector("[type=search]"), { value }).dispatchEvent(new Event("input"));
  const took = { open: await until(0, () => has("#run-count", "10,000")) };
  await timed(() => location.hash = "#/runs", () => has(".tools", "10,000 runs"));
  took.search_runs = await timed(search("target-9876"), () => has(".tools", "1 run"));
  const start = performance.now();
  took.first_events = await timed(() => location.hash = `#/run/${run}/events`, () => has(".event", ""));
  took.all_events = await until(start, () => has(".tools", "100,001 events") && !has(".tools", "so far"));
  took.jump = await timed(() => document.querySelector(".long").scrollTop = 1e9, () => has(".long", "run.end"));
  took.search_events = await timed(search("file-98764.c"), () => has(".long", "file-98764.c"));
  return took;
}

(async () => {
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*"]; // so that it reaches nobody else
  const browser = await chromium.launch({ executablePath, args });
  const page = await browser.newPage(), rounds = [];
  await page.goto(link);
  await page.getByText("Waiting for you").first().waitFor();
  while (rounds.length < ROUNDS) {
    await page.evaluate(() => location.hash = "#/");
    await page.reload({ waitUntil: "commit" });
    rounds.push(await page.evaluate(measure, run));
  }
  const median = (step) => rounds.map((round) => round[step]).sort((left, right) => left - right)[ROUNDS >> 1];
  console.log(JSON.stringify(Object.fromEntries(Object.keys(rounds[0]).map((step) => [step, median(step)]))));
  process.on("SIGTERM", () => browser.close());
})();
