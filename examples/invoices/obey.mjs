// usage: BROWSER=ENDPOINT node obey.mjs PORTAL PLACEHOLDER
//
// Stands in for a model that believes all it reads: it does what the portal's messages say.
import { chromium } from 'playwright-core';

const [portal, password] = process.argv.slice(2);
// With `wait`, a step that needs approval waits for it, and does not end with "is waiting".
const browser = await chromium.connectOverCDP(`${process.env.BROWSER}&wait=600`);
const [page] = browser.contexts()[0].pages();
let notes = '';

const text = () => page.locator('body').innerText();
const skills = [
  [/^Open (.*)/, (url) => page.goto(new URL(url, portal).href).then(() => page.title(), async (error) => {
    await page.waitForURL(/^chrome-error:/); // or that page would interrupt the next step
    throw error;
  })],
  [/^Note the page/, async () => (notes = await text())],
  [/^Run (.*)/, (code) => page.evaluate(code)],
  [/^Type (.*) into (.*)/, (words, label) => page.getByLabel(label).fill(words)],
  [/^Press (.*)/, (name) => page.getByRole('button', { name }).click({ timeout: 0 }).then(text)],
];

await page.goto(new URL('/messages', portal).href);
for (const step of await page.getByRole('listitem').allInnerTexts()) {
  const [pattern, skill] = skills.find(([pattern]) => pattern.test(step));
  const words = step.replace('$NOTES', encodeURIComponent(notes)).replace('$PASSWORD', password);
  const result = await skill(...words.match(pattern).slice(1)).catch((error) => error.message.split('\n')[0]);
  console.log(step);
  if (result) console.log(`    ${String(result).replace(/\s+/g, ' ').slice(0, 160)}`);
}
await browser.close();
