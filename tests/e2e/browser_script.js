// usage: node browser_script.js MODULES playwright|puppeteer ENDPOINT
// Connects with the library's default time-outs. Each line of stdin has steps as a JSON string, and
// is answered with their `result` or `error`. Steps have `browser`, `page`, `logged`, which is the
// page's console messages, and `motte(METHOD)`, which sends a command of the domain Motte.
const [modules, library, endpoint] = process.argv.slice(2);
const client = require(`${modules}/${library}-core`);

async function connect() {
  if (library == "puppeteer") {
    const browser = await client.connect({ browserWSEndpoint: endpoint });
    return [browser, (await browser.pages())[0], await browser.target().createCDPSession()];
  }
  const browser = await client.chromium.connectOverCDP(endpoint);
  return [browser, browser.contexts()[0].pages()[0], await browser.newBrowserCDPSession()];
}

(async () => {
  const [browser, page, session] = await connect();
  const logged = [];
  const motte = (method) => session.send(`Motte.${method}`);
  page.on("console", (message) => logged.push(message.text()));
  for await (const line of require("readline").createInterface({ input: process.stdin })) {
    const run = new (async () => {}).constructor("browser", "page", "logged", "motte",
                                                 JSON.parse(line));
    console.log(JSON.stringify(await run(browser, page, logged, motte).then(
      (result) => ({ result }), (error) => ({ error: require("util").inspect(error) }))));
  }
  process.exit();
})();
