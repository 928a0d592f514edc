<?xml version="1.0" encoding="UTF-8"?>
<customers>
  <customer id="1"><name>Müller &amp; Söhne</name><since>2019-03-14</since><credit>5000.00</credit></customer>
  <customer id="2"><name>Rose City Cycles</name><since>2024-11-22</since><credit>750.50</credit></customer>
  <customer id="3"><name>Aire Valley Books</name><since>2026-01-19</since><credit/></customer>
</customers>
