const [WIDTH, LEFT, SCALE, LINE] = [720, 200, 370, 20];

/** An SVG of each plugin's rate as a share of the rate with no plugin, with its spread. */
function chart(rows) {
  const shapes = [];
  const text = (x, y, words, style = '') =>
    shapes.push(`<text x="${x}" y="${y}" ${style}>${words}</text>`);
  const at = (share) => Math.round(LEFT + Math.min(share, 1.3) * SCALE);
  let [y, heading] = [24, ''];
  text(
    12,
    y,
    'Rate as a share of the rate with no plugin. Bars are medians; lines span all rounds.',
  );
  for (const { work, mongoose, subject, measure, median, low, high } of rows) {
    if (measure !== 'rate ÷ no plugin' || /^version|again$/.test(subject)) continue;
    const title = `${work}, Mongoose ${mongoose}`;
    if (title !== heading) text(12, (y += LINE + 12), (heading = title), 'font-weight="bold"');
    y += LINE;
    const colour = /^(mongoose-nextval|with )/.test(subject) ? '#3fa372' : '#b4bac1';
    text(LEFT - 8, y, subject, 'text-anchor="end"');
    shapes.push(
      `<rect x="${LEFT}" y="${y - 12}" width="${at(median) - LEFT}" height="15" fill="${colour}"/>`,
      `<path d="M${at(low)} ${y - 4.5}H${at(high)}" stroke="#222"/>`,
      `<path d="M${at(1)} ${y - 14}v${LINE}" stroke="#777" stroke-dasharray="2 2"/>`,
    );
    text(WIDTH - 8, y, median.toFixed(2), 'text-anchor="end"');
  }
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + LINE}" font-family="sans-serif" font-size="13">`,
    '<rect width="100%" height="100%" fill="#fff"/>',
    ...shapes,
    '</svg>\n',
  ].join('\n');
}

module.exports = { chart };
