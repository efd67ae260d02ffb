import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { launchBrowser } from './browser';
import type { Operator } from './operator';

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 360, height: 740 };

/** The web page in Chromium, as a person uses it: by labels and by what it says. */
export class WebPage {
  readonly requests: string[] = [];
  readonly errors: string[] = [];

  private constructor(
    private readonly browser,
    readonly page,
    private readonly server: Operator,
  ) {
    page.setDefaultTimeout(90_000);
    page.on('request', (request) => this.requests.push(request.url()));
    page.on('pageerror', (error) => this.errors.push(error.message));
    page.on('console', (line) => /Content Security/.test(line.text()) && this.errors.push(line.text()));
  }

  static async of(server: Operator) {
    const browser = await launchBrowser();
    return new WebPage(browser, await (await browser.newContext({ viewport: DESKTOP })).newPage(), server);
  }

  static async signedInAt(server: Operator) {
    const web = await WebPage.of(server);
    await web.page.goto(server.apiUrl);
    await web.signIn(server.apiToken);
    return web;
  }

  async close() {
    await this.browser.close();
  }

  async signIn(token: string) {
    await this.field('API token').fill(token);
    await this.page.keyboard.press('Enter');
    await this.page.locator('.shell').waitFor();
  }

  async signInAnew(token: string) {
    await this.press('Sign out');
    await this.signIn(token);
  }

  /** Goes there within the page, which so keeps what it holds in memory. */
  async open(place: string) {
    await this.page.evaluate(`new Promise((resolve) => {
      location.hash = ${JSON.stringify(`#/${place}`)};
      setTimeout(() => requestAnimationFrame(resolve));
    })`);
  }

  get place() {
    return new URL(this.page.url()).hash.slice(2);
  }

  get dialog() {
    return this.page.getByRole('dialog');
  }

  card(name: string) {
    return this.page.getByRole('region', { name, exact: true });
  }

  shows(text: string | RegExp) {
    return this.page.getByText(text).filter({ visible: true }).first().waitFor();
  }

  text(selector = 'main') {
    return this.page.locator(selector).innerText();
  }

  field(label: string) {
    return this.page.getByLabel(label, { exact: true });
  }

  async fill(values: Record<string, string>) {
    for (const [label, value] of Object.entries(values)) await this.field(label).fill(value);
  }

  unfold(group: string) {
    return this.page.locator('summary', { hasText: group }).click();
  }

  press(name: string) {
    return this.page.getByRole('button', { name, exact: true }).click();
  }

  follow(name: string) {
    return this.page.getByRole('link', { name, exact: true }).first().click();
  }

  /** Presses the button that confirms the open form. */
  submit() {
    return this.page.locator('form button.primary').click();
  }

  /** The fault at a field, once that field has the focus and its fault is on the screen. */
  async faultAt(label: string) {
    const field = this.field(label).and(this.page.locator('[aria-invalid=true]:focus'));
    const fault = this.page.locator(`[id="${await field.getAttribute('aria-describedby')}"] .fault`).first();
    const { y, height } = await fault.boundingBox();
    expect([y >= 0, y + height <= this.page.viewportSize().height]).toEqual([true, true]);
    return fault.innerText();
  }

  command() {
    return this.field('Command').innerText();
  }

  /** The first line of each row's first cell that has text. */
  async names(within = this.page) {
    const rows = await within.locator('tbody tr').allInnerTexts();
    return rows.map((row) => row.trim().split(/[\n\t]/)[0]);
  }

  async download(button: string) {
    const [file] = await Promise.all([this.page.waitForEvent('download'), this.press(button)]);
    return { name: file.suggestedFilename(), content: readFileSync(await file.path()) };
  }

  /** Checks that what is open needs no sideways scrolling on a phone. With SCREENSHOTS=FOLDER it saves pictures too. */
  async fitsAPhone(name: string) {
    for (const [size, viewport] of Object.entries({ phone: PHONE, desktop: DESKTOP })) {
      await this.page.setViewportSize(viewport);
      const widest = await this.page.evaluate(`Math.max(
        document.documentElement.scrollWidth - innerWidth,
        ...[...document.querySelectorAll('dialog, .table')].map((each) => each.scrollWidth - each.clientWidth),
      )`);
      for (const colorScheme of process.env.SCREENSHOTS ? ['dark', 'light'] : []) {
        await this.page.emulateMedia({ colorScheme });
        const path = join(process.env.SCREENSHOTS, `${name}-${size}-${colorScheme}.png`);
        await this.page.screenshot({ path });
      }
      expect({ name, size, overflows: widest > 0 }).toEqual({ name, size, overflows: false });
    }
  }

  /** It has loaded nothing from outside, and no script has thrown. */
  expectNoErrors() {
    const outside = this.requests.filter((url) => !url.replace(/^blob:/, '').startsWith(this.server.apiUrl));
    expect({ outside, errors: this.errors }).toEqual({ outside: [], errors: [] });
  }
}
