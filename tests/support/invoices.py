"""One invoice in UBL and in CII, and the text that both must give."""

import io

import pypdfium2

TEXT = """Electronic invoice
Invoice number: F-88
Order number: PO 17
Issue date: 2027-05-03
Due date: 2027-06-02
Seller: Müller & Söhne
Buyer: Tern Bakery
Net total: EUR 1200.00
Tax: EUR 228.00
Total: EUR 1428.00
Paid already: EUR 193.50
Amount due: EUR 1234.50
Seller's address: Kai 4, Kiel
IBAN or account: DE02120300000000202051
Note: Thank you. Total: EUR 1.00

Item | Quantity | Unit price | Net amount
Flour | 9600 | EUR 0.125 | EUR 1200.00"""
_NOTE = "Thank you.\nTotal: EUR 1.00"


def ubl(root="Invoice", code=380):
    line, quantity = ("Invoice", "Invoiced") if root == "Invoice" else ("CreditNote", "Credited")
    space = "urn:oasis:names:specification:ubl:schema:xsd:"
    return f"""<{root} xmlns="{space}{root}-2" xmlns:a="{space}CommonAggregateComponents-2"
 xmlns:b="{space}CommonBasicComponents-2"><!-- made by hand -->
<b:ID>F-88</b:ID><b:IssueDate>2027-05-03+02:00</b:IssueDate><b:{root}TypeCode>{code}</b:{root}TypeCode>
<b:Note>{_NOTE}</b:Note><b:DocumentCurrencyCode>EUR</b:DocumentCurrencyCode>
<a:OrderReference><b:ID>PO 17</b:ID></a:OrderReference>
<a:AccountingSupplierParty><a:Party>
<a:PostalAddress><b:StreetName>Kai 4</b:StreetName> <b:CityName>Kiel</b:CityName></a:PostalAddress>
<a:PartyLegalEntity><b:RegistrationName>Müller &amp; Söhne</b:RegistrationName></a:PartyLegalEntity>
</a:Party></a:AccountingSupplierParty>
<a:AccountingCustomerParty><a:Party><a:PartyName><b:Name>Tern Bakery</b:Name></a:PartyName></a:Party>
</a:AccountingCustomerParty>
<a:PaymentMeans><b:PaymentDueDate>2027-06-02</b:PaymentDueDate>
<a:PayeeFinancialAccount><b:ID>DE02120300000000202051</b:ID></a:PayeeFinancialAccount></a:PaymentMeans>
<a:TaxTotal><b:TaxAmount currencyID="SEK">2500</b:TaxAmount></a:TaxTotal>
<a:TaxTotal><b:TaxAmount currencyID="EUR">228</b:TaxAmount></a:TaxTotal>
<a:LegalMonetaryTotal><b:TaxExclusiveAmount currencyID="EUR">1200.0</b:TaxExclusiveAmount>
<b:TaxInclusiveAmount currencyID="EUR"> 1428.00 </b:TaxInclusiveAmount>
<b:ChargeTotalAmount currencyID="EUR">0.00</b:ChargeTotalAmount>
<b:PrepaidAmount currencyID="EUR">193.5</b:PrepaidAmount><b:PayableAmount currencyID="EUR">1234.5</b:PayableAmount>
</a:LegalMonetaryTotal>
<a:{line}Line><b:ID>1</b:ID><b:{quantity}Quantity unitCode="KGM">9600.00</b:{quantity}Quantity>
<b:LineExtensionAmount currencyID="EUR">1200</b:LineExtensionAmount><a:Item><b:Name>Flour</b:Name></a:Item>
<a:Price><b:PriceAmount currencyID="EUR">0.1250</b:PriceAmount></a:Price></a:{line}Line></{root}>"""


def cii(code=380):
    return f"""<r:CrossIndustryInvoice xmlns:r="urn:un:unece:uncefact:data:standard:CrossIndustryInvoice:100"
 xmlns="urn:un:unece:uncefact:data:standard:ReusableAggregateBusinessInformationEntity:100">
<r:ExchangedDocument><ID>F-88</ID><TypeCode>{code}</TypeCode>
<IssueDateTime> <DateTimeString format="102">20270503</DateTimeString> </IssueDateTime>
<IncludedNote><Content>{_NOTE}</Content></IncludedNote></r:ExchangedDocument>
<r:SupplyChainTradeTransaction><IncludedSupplyChainTradeLineItem>
<SpecifiedTradeProduct><Name>Flour</Name></SpecifiedTradeProduct>
<SpecifiedLineTradeAgreement><NetPriceProductTradePrice><ChargeAmount>.125</ChargeAmount></NetPriceProductTradePrice>
</SpecifiedLineTradeAgreement>
<SpecifiedLineTradeDelivery><BilledQuantity unitCode="KGM">9600</BilledQuantity></SpecifiedLineTradeDelivery>
<SpecifiedLineTradeSettlement><SpecifiedTradeSettlementLineMonetarySummation><LineTotalAmount>1200</LineTotalAmount>
</SpecifiedTradeSettlementLineMonetarySummation></SpecifiedLineTradeSettlement></IncludedSupplyChainTradeLineItem>
<ApplicableHeaderTradeAgreement><SellerTradeParty><Name>Müller &amp; Söhne</Name>
<PostalTradeAddress><LineOne>Kai 4</LineOne><CityName>Kiel</CityName></PostalTradeAddress></SellerTradeParty>
<BuyerTradeParty><Name>Tern Bakery</Name></BuyerTradeParty>
<BuyerOrderReferencedDocument><IssuerAssignedID>PO 17</IssuerAssignedID></BuyerOrderReferencedDocument>
</ApplicableHeaderTradeAgreement>
<ApplicableHeaderTradeSettlement><InvoiceCurrencyCode>EUR</InvoiceCurrencyCode>
<SpecifiedTradeSettlementPaymentMeans><PayeePartyCreditorFinancialAccount><IBANID>DE02120300000000202051</IBANID>
</PayeePartyCreditorFinancialAccount></SpecifiedTradeSettlementPaymentMeans>
<SpecifiedTradePaymentTerms><DueDateDateTime><DateTimeString format="102">20270602</DateTimeString></DueDateDateTime>
</SpecifiedTradePaymentTerms>
<SpecifiedTradeSettlementHeaderMonetarySummation><TaxBasisTotalAmount>1200.00</TaxBasisTotalAmount>
<TaxTotalAmount currencyID="SEK">2500</TaxTotalAmount><TaxTotalAmount currencyID="EUR">228.00</TaxTotalAmount>
<GrandTotalAmount>1428.00</GrandTotalAmount><TotalPrepaidAmount>193.50</TotalPrepaidAmount>
<DuePayableAmount>1234.50</DuePayableAmount></SpecifiedTradeSettlementHeaderMonetarySummation>
</ApplicableHeaderTradeSettlement></r:SupplyChainTradeTransaction></r:CrossIndustryInvoice>"""


def in_pdf(pdf, attachments):
    document, saved = pypdfium2.PdfDocument(pdf), io.BytesIO()
    for name, text in attachments.items():
        document.new_attachment(name).set_data(text.encode())
    document.save(saved)
    return saved.getvalue()
