"""Where UBL and CII keep each value of an invoice, as XPath without namespaces."""

from dataclasses import dataclass
from enum import Enum, auto

#: The kinds of credit note in the UN's list 1001 of document types.
CREDIT_CODES = frozenset(("81", "83", "261", "262", "296", "308", "381", "396", "420", "458", "502", "503", "532"))
#: ZUGFeRD 1 has the structure of today's CII, with other names for these elements.
OLD_CII_NAMES = {
    "HeaderExchangedDocument": "ExchangedDocument",
    "SpecifiedSupplyChainTradeTransaction": "SupplyChainTradeTransaction",
    "ApplicableSupplyChainTradeAgreement": "ApplicableHeaderTradeAgreement",
    "ApplicableSupplyChainTradeDelivery": "ApplicableHeaderTradeDelivery",
    "ApplicableSupplyChainTradeSettlement": "ApplicableHeaderTradeSettlement",
    "SpecifiedSupplyChainTradeAgreement": "SpecifiedLineTradeAgreement",
    "SpecifiedSupplyChainTradeDelivery": "SpecifiedLineTradeDelivery",
    "SpecifiedSupplyChainTradeSettlement": "SpecifiedLineTradeSettlement",
    "ApplicablePercent": "RateApplicablePercent",
}


class Form(Enum):
    TEXT = auto()
    DATE = auto()
    NUMBER = auto()
    SUM = auto()
    PRICE = auto()  # a sum that keeps its sign in a credit note


@dataclass(frozen=True)
class Value:
    paths: tuple[str, ...]  # the best first
    form: Form = Form.TEXT
    repeats: bool = False  # each that is found gets a line


@dataclass(frozen=True)
class Syntax:
    type_code: Value
    currency: Value
    head: dict[str, Value]  # by label, in the order of the lines
    items: str
    columns: dict[str, Value]  # by heading, with paths from an item


def _text(*paths: str) -> Value:
    return Value(paths)


def _texts(*paths: str) -> Value:
    return Value(paths, repeats=True)


def _date(*paths: str) -> Value:
    return Value(paths, Form.DATE)


def _sum(*paths: str) -> Value:
    return Value(paths, Form.SUM)


def _number(*paths: str) -> Value:
    return Value(paths, Form.NUMBER)


_UBL_SELLER, _UBL_BUYER = "AccountingSupplierParty/Party", "AccountingCustomerParty/Party"
_UBL_NAMES = ("PartyLegalEntity/RegistrationName", "PartyName/Name", "PartyTaxScheme/RegistrationName", "Person")
UBL = Syntax(
    type_code=_text("InvoiceTypeCode"),
    currency=_text("DocumentCurrencyCode", "LegalMonetaryTotal/*/@currencyID"),
    head={
        "Invoice number": _text("ID"),
        "Order number": _text("OrderReference/ID[. != 'NA']"),  # Peppol has NA written where there is none.
        "Issue date": _date("IssueDate"),
        "Due date": _date("DueDate", "PaymentMeans/PaymentDueDate", "PaymentTerms/PaymentDueDate"),
        "Seller": _text(*(f"{_UBL_SELLER}/{name}" for name in _UBL_NAMES)),
        "Buyer": _text(*(f"{_UBL_BUYER}/{name}" for name in _UBL_NAMES)),
        "Net total": _sum("LegalMonetaryTotal/TaxExclusiveAmount"),
        "Tax": _sum("TaxTotal/TaxAmount"),
        "Total": _sum("LegalMonetaryTotal/TaxInclusiveAmount"),
        "Paid already": _sum("LegalMonetaryTotal/PrepaidAmount[. != 0]"),
        "Amount due": _sum("LegalMonetaryTotal/PayableAmount"),
        "Discounts included": _sum("LegalMonetaryTotal/AllowanceTotalAmount[. != 0]"),
        "Charges included": _sum("LegalMonetaryTotal/ChargeTotalAmount[. != 0]"),
        "Earlier invoice": _texts("BillingReference/InvoiceDocumentReference/ID"),
        "Contract": _texts("ContractDocumentReference/ID"),
        "Buyer's reference": _text("BuyerReference"),
        "Delivery date": _date("Delivery/ActualDeliveryDate"),
        "Period start": _date("InvoicePeriod/StartDate"),
        "Period end": _date("InvoicePeriod/EndDate"),
        "Seller's trading name": _text(f"{_UBL_SELLER}/PartyName/Name[. != ../../PartyLegalEntity/RegistrationName]"),
        "Seller's address": _text(f"{_UBL_SELLER}/PostalAddress"),
        "Seller's tax number": _texts(f"{_UBL_SELLER}/PartyTaxScheme/CompanyID"),
        "Seller's contact": _text(f"{_UBL_SELLER}/Contact"),
        "Buyer's address": _text(f"{_UBL_BUYER}/PostalAddress"),
        "Buyer's tax number": _texts(f"{_UBL_BUYER}/PartyTaxScheme/CompanyID"),
        "Buyer's contact": _text(f"{_UBL_BUYER}/Contact"),
        "Delivery address": _text("Delivery/DeliveryLocation/Address"),
        "Payee": _text("PayeeParty/PartyName/Name"),
        "Payment terms": _texts("PaymentTerms/Note"),
        "Payment reference": _texts("PaymentMeans/PaymentID"),
        "IBAN or account": _texts("PaymentMeans/PayeeFinancialAccount/ID"),
        "Tax exemption": _texts("TaxTotal/TaxSubtotal/TaxCategory/TaxExemptionReason"),
        "Note": _texts("Note"),
        "Attachment (not read)": _texts("AdditionalDocumentReference/Attachment/*/@filename"),
    },
    items="InvoiceLine | CreditNoteLine",
    columns={
        "Item": _text("Item/Name"),
        "Description": _text("Item/Description"),
        "Quantity": _number("InvoicedQuantity", "CreditedQuantity"),
        "Unit price": Value(("Price/PriceAmount",), Form.PRICE),
        "Per": _number("Price/BaseQuantity[. != 1]"),
        "Tax %": _number("Item/ClassifiedTaxCategory/Percent"),
        "Net amount": _sum("LineExtensionAmount"),
        "Note": _text("Note"),
    },
)

_AGREEMENT = "SupplyChainTradeTransaction/ApplicableHeaderTradeAgreement"
_DELIVERY = "SupplyChainTradeTransaction/ApplicableHeaderTradeDelivery"
_SETTLEMENT = "SupplyChainTradeTransaction/ApplicableHeaderTradeSettlement"
_SUMS = "*[contains(name(), 'MonetarySummation')]"  # Its full name differs between versions.
_SELLER, _BUYER, _TOTALS = f"{_AGREEMENT}/SellerTradeParty", f"{_AGREEMENT}/BuyerTradeParty", f"{_SETTLEMENT}/{_SUMS}"
_NET_PRICE = "SpecifiedLineTradeAgreement/NetPriceProductTradePrice"
CII = Syntax(
    type_code=_text("ExchangedDocument/TypeCode"),
    currency=_text(f"{_SETTLEMENT}/InvoiceCurrencyCode", f"{_TOTALS}/*/@currencyID"),
    head={
        "Invoice number": _text("ExchangedDocument/ID"),
        "Order number": _text(
            f"{_AGREEMENT}/BuyerOrderReferencedDocument/IssuerAssignedID",
            f"{_AGREEMENT}/BuyerOrderReferencedDocument/ID",
        ),
        "Issue date": _date("ExchangedDocument/IssueDateTime"),
        "Due date": _date(f"{_SETTLEMENT}/SpecifiedTradePaymentTerms/DueDateDateTime"),
        "Seller": _text(f"{_SELLER}/Name"),
        "Buyer": _text(f"{_BUYER}/Name"),
        "Net total": _sum(f"{_TOTALS}/TaxBasisTotalAmount"),
        "Tax": _sum(f"{_TOTALS}/TaxTotalAmount"),
        "Total": _sum(f"{_TOTALS}/GrandTotalAmount"),
        "Paid already": _sum(f"{_TOTALS}/TotalPrepaidAmount[. != 0]"),
        "Amount due": _sum(f"{_TOTALS}/DuePayableAmount"),
        "Discounts included": _sum(f"{_TOTALS}/AllowanceTotalAmount[. != 0]"),
        "Charges included": _sum(f"{_TOTALS}/ChargeTotalAmount[. != 0]"),
        "Earlier invoice": _texts(f"{_SETTLEMENT}/InvoiceReferencedDocument/IssuerAssignedID"),
        "Contract": _texts(f"{_AGREEMENT}/ContractReferencedDocument/IssuerAssignedID"),
        "Buyer's reference": _text(f"{_AGREEMENT}/BuyerReference"),
        "Delivery date": _date(f"{_DELIVERY}/ActualDeliverySupplyChainEvent/OccurrenceDateTime"),
        "Period start": _date(f"{_SETTLEMENT}/BillingSpecifiedPeriod/StartDateTime"),
        "Period end": _date(f"{_SETTLEMENT}/BillingSpecifiedPeriod/EndDateTime"),
        "Seller's trading name": _text(f"{_SELLER}/SpecifiedLegalOrganization/TradingBusinessName"),
        "Seller's address": _text(f"{_SELLER}/PostalTradeAddress"),
        "Seller's tax number": _texts(f"{_SELLER}/SpecifiedTaxRegistration/ID"),
        "Seller's contact": _text(f"{_SELLER}/DefinedTradeContact"),
        "Buyer's address": _text(f"{_BUYER}/PostalTradeAddress"),
        "Buyer's tax number": _texts(f"{_BUYER}/SpecifiedTaxRegistration/ID"),
        "Buyer's contact": _text(f"{_BUYER}/DefinedTradeContact"),
        "Delivery address": _text(f"{_DELIVERY}/ShipToTradeParty/PostalTradeAddress"),
        "Payee": _text(f"{_SETTLEMENT}/PayeeTradeParty/Name"),
        "Payment terms": _texts(f"{_SETTLEMENT}/SpecifiedTradePaymentTerms/Description"),
        "Payment reference": _texts(f"{_SETTLEMENT}/PaymentReference"),
        "IBAN or account": _texts(f"{_SETTLEMENT}/*/PayeePartyCreditorFinancialAccount/*[contains(name(), 'ID')]"),
        "Tax exemption": _texts(f"{_SETTLEMENT}/ApplicableTradeTax/ExemptionReason"),
        "Note": _texts("ExchangedDocument/IncludedNote/Content"),
        "Attachment (not read)": _texts(f"{_AGREEMENT}/AdditionalReferencedDocument/*/@filename"),
    },
    items="SupplyChainTradeTransaction/IncludedSupplyChainTradeLineItem",
    columns={
        "Item": _text("SpecifiedTradeProduct/Name"),
        "Description": _text("SpecifiedTradeProduct/Description"),
        "Quantity": _number("SpecifiedLineTradeDelivery/BilledQuantity"),
        "Unit price": Value((f"{_NET_PRICE}/ChargeAmount",), Form.PRICE),
        "Per": _number(f"{_NET_PRICE}/BasisQuantity[. != 1]"),
        "Tax %": _number("SpecifiedLineTradeSettlement/ApplicableTradeTax/RateApplicablePercent"),
        "Net amount": _sum(f"SpecifiedLineTradeSettlement/{_SUMS}/LineTotalAmount"),
        "Note": _text("AssociatedDocumentLineDocument/IncludedNote/Content"),
    },
)
